package dashboard

import (
	"cmp"
	"slices"
	"time"
)

// A Flow is the recent calls of one node to one capability.
type Flow struct {
	Caller     string `json:"caller"`
	Capability string `json:"capability"`        // of a refusal, as the caller spelt it
	Channel    string `json:"channel,omitempty"` // none if no DET was granted
	Counts
}

type namedCounts struct {
	Name string `json:"name"`
	Counts
}

type point struct {
	Time time.Time `json:"time"`
	Counts
}

type rates struct {
	StepSeconds float64 `json:"step_seconds"`
	Series      []point `json:"series"`

	WindowSeconds float64           `json:"window_seconds"` // of the rest
	Total         Counts            `json:"total"`
	Capabilities  page[namedCounts] `json:"capabilities"`
	Reasons       page[namedCounts] `json:"reasons"`
	Incomplete    bool              `json:"incomplete"` // records came faster than they were counted
}

func (d *Dashboard) rates(*Visit) (any, error) { return d.meter.rates(d.Now()), nil }

func busiest(a, b Counts) int { return cmp.Compare(b.Calls+b.Refused, a.Calls+a.Refused) }

func (m *meter) windowSeconds(now time.Time) float64 {
	return max(min(now.Sub(windowStart(now)), now.Sub(m.started)), time.Second).Round(time.Second).Seconds()
}

// flows returns the busiest flows of the window, and its length.
func (m *meter) flows(now time.Time) (flows []Flow, seconds float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	merged := tallies[flowKey]{}
	for _, minute := range m.minutes {
		for key, t := range minute.flows {
			merged.of(key).add(t)
		}
	}
	for key, t := range merged {
		flows = append(flows, Flow{key.caller, key.capability, key.channel, t.counts()})
	}
	slices.SortFunc(flows, func(a, b Flow) int {
		return cmp.Or(busiest(a.Counts, b.Counts), cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Capability, b.Capability), cmp.Compare(a.Channel, b.Channel))
	})
	return flows[:min(len(flows), maxFlows)], m.windowSeconds(now)
}

func (m *meter) rates(now time.Time) rates {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := rates{StepSeconds: step.Seconds(), WindowSeconds: m.windowSeconds(now), Incomplete: now.Sub(m.missed) < history}
	// The last step waits for the sidecars, which ship their logs each second.
	for i := max(index(now.Add(-history), step), index(m.started, step)); i < index(now.Add(-2*time.Second), step); i++ {
		r.Series = append(r.Series, point{time.Unix(i*int64(step/time.Second), 0), m.steps.of(i).counts()})
	}
	var total tally
	capabilities, reasons := tallies[string]{}, tallies[string]{}
	for _, minute := range m.minutes {
		total.add(&minute.total)
		for key, t := range minute.flows {
			capabilities.of(key.capability).add(t)
		}
		for reason, t := range minute.reasons {
			reasons.of(string(reason)).add(t)
		}
	}
	r.Total, r.Capabilities, r.Reasons = total.counts(), ranked(capabilities), ranked(reasons)
	return r
}

func ranked(byName tallies[string]) page[namedCounts] {
	var rows []namedCounts
	for name, t := range byName {
		rows = append(rows, namedCounts{name, t.counts()})
	}
	slices.SortFunc(rows, func(a, b namedCounts) int { return cmp.Or(busiest(a.Counts, b.Counts), cmp.Compare(a.Name, b.Name)) })
	return page[namedCounts]{rows[:min(len(rows), maxRows)], len(rows)}
}
