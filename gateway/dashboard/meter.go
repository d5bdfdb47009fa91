package dashboard

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"irca/gateway/evidence"
	"irca/identity"
	"irca/internal/audit"
	"irca/internal/wire"
)

const (
	meterInterval = 250 * time.Millisecond

	step    = 5 * time.Second // of the charts
	history = 15 * time.Minute
	window  = 5 * time.Minute // of the flows, which are kept by the minute

	// These bound the meter's memory, since callers and sidecars choose what records say.
	maxFlows   = 5000 // in a minute; further calls count only in the totals
	maxReasons = 64
	maxOpen    = 20_000 // calls of which the meter waits for the end
	maxName    = 200
	maxCount   = 1 << 30
)

type flowKey struct{ caller, capability, channel string }

type minute struct {
	total   tally
	flows   tallies[flowKey]
	reasons tallies[wire.Reason]
}

type openKey struct{ log, id string }

type openCall struct {
	flow  flowKey
	start time.Time
}

// A meter counts calls, from their records. It is safe for concurrent use.
type meter struct {
	mu      sync.Mutex
	started time.Time
	missed  time.Time // when records last came faster than they were counted
	steps   tallies[int64]
	minutes map[int64]*minute

	// Calls under one scoped DET share an id, and are taken to end in the order that they began.
	open      map[openKey][]openCall
	openCalls int
}

func newMeter(now time.Time) *meter {
	return &meter{started: now, steps: tallies[int64]{}, minutes: map[int64]*minute{}, open: map[openKey][]openCall{}}
}

// Run counts calls until ctx ends.
func (d *Dashboard) Run(ctx context.Context) {
	for span, tick := (evidence.Span{}), time.Tick(meterInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		span = d.Feed.Read(span.Next)
		d.meter.advance(d.Now(), span.Missed)
		d.meter.read(span, d.Now())
	}
}

func (m *meter) read(span evidence.Span, now time.Time) {
	for e := range span.Outlines() {
		m.count(e, now)
	}
}

func index(t time.Time, unit time.Duration) int64 { return t.Unix() / int64(unit/time.Second) }

// advance forgets what has grown too old.
func (m *meter) advance(now time.Time, missed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if missed {
		m.missed = now
	}
	maps.DeleteFunc(m.steps, func(i int64, _ *tally) bool { return i < index(now.Add(-history), step) })
	maps.DeleteFunc(m.minutes, func(i int64, _ *minute) bool { return i < index(windowStart(now), time.Minute) })
}

// windowStart is the start of the oldest minute that lies whole in the window.
func windowStart(now time.Time) time.Time { return now.Add(time.Minute - window).Truncate(time.Minute) }

func (m *meter) count(e evidence.Entry, now time.Time) {
	if kind, _ := identity.ParseHolder(e.Caller); kind == identity.Operator {
		return
	}
	if e.Reason == wire.ApprovalRequired && e.Log != audit.GatewayName { // the caller gets the gateway's answer to the filing
		return
	}
	// A sidecar can write anything to its log, so it is believed only of its own node.
	node, _, _ := strings.Cut(e.Capability, "/")
	if e.Log != audit.GatewayName && e.Capability != "" && e.Log[:max(strings.LastIndexByte(e.Log, '.'), 0)] != node {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	flow, call := flowKey{short(e.Caller), short(e.Capability), short(e.Channel)}, openKey{e.Log, short(e.ID)}
	var one tally
	switch e.Event {
	case audit.Dispatched:
		one.calls = 1
		m.begin(call, openCall{flow, e.Time})
	case audit.Repeated:
		one.calls = 1
	case audit.Refused:
		one.refused = min(max(e.Count, 1), maxCount)
	case audit.Completed:
		began, ok := m.end(call)
		if !ok {
			return
		}
		if flow = began.flow; e.Outcome != "answered" && e.Outcome != "executed" {
			one.failed = 1
		}
		one.addLatencies(binOf(e.Time.Sub(began.start)), 1)
	}
	if e.Time.After(now) { // by another host's clock
		e.Time = now
	}
	if e.Time.After(now.Add(-history)) {
		m.steps.of(index(e.Time, step)).add(&one)
	}
	if !e.Time.Before(windowStart(now)) {
		m.minute(e.Time).count(flow, wire.Reason(short(string(e.Reason))), &one)
	}
}

func short(text string) string {
	if len(text) <= maxName {
		return text
	}
	return fmt.Sprintf("%.*s", maxName, text)
}

func (m *meter) begin(key openKey, call openCall) {
	if m.openCalls == maxOpen { // most will never end: their sidecars died
		m.open, m.openCalls = map[openKey][]openCall{}, 0
	}
	m.open[key] = append(m.open[key], call)
	m.openCalls++
}

func (m *meter) end(key openKey) (openCall, bool) {
	calls := m.open[key]
	if len(calls) == 0 {
		return openCall{}, false
	}
	if m.open[key] = calls[1:]; len(calls) == 1 {
		delete(m.open, key)
	}
	m.openCalls--
	return calls[0], true
}

func (m *meter) minute(t time.Time) *minute {
	i := index(t, time.Minute)
	if m.minutes[i] == nil {
		m.minutes[i] = &minute{flows: tallies[flowKey]{}, reasons: tallies[wire.Reason]{}}
	}
	return m.minutes[i]
}

func (m *minute) count(flow flowKey, reason wire.Reason, one *tally) {
	m.total.add(one)
	if flow.caller != "" && flow.capability != "" && (m.flows[flow] != nil || len(m.flows) < maxFlows) {
		m.flows.of(flow).add(one)
	}
	if one.refused > 0 && (m.reasons[reason] != nil || len(m.reasons) < maxReasons) {
		m.reasons.of(reason).add(one)
	}
}
