package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"irca/internal/wire"
)

// MaxCapabilities is how many capabilities of one ingress get series of their own, 44 each. Later ones share those of "other".
const MaxCapabilities = 500

const capabilityLabel = "capability"

// Outcomes of a call. An ingress also has those of its audit records.
const (
	Unanswered = "unanswered" // a read that broke off or was cancelled
	Answered   = "answered"
	Repeated   = "repeated"
	Refused    = "refused"
	Cancelled  = "cancelled"
	Unknown    = "unknown"
)

// Ingress has the metrics of an ingress.
type Ingress struct {
	refusals            tally[wire.Reason]
	overhead            prometheus.Observer
	calls               *prometheus.CounterVec
	firstByte, duration *prometheus.HistogramVec

	mu           sync.Mutex
	capabilities map[string]*Capability
}

// Backlogs say what an ingress has yet to store or send.
type Backlogs struct{ Ledger, Audit func() int }

// Ingress adds the metrics of an ingress.
func (r *Registry) Ingress(backlogs Backlogs) *Ingress {
	r.gauge("irca_ledger_backlog_outcomes", "Outcomes of writes that are not in the ledger's file yet.", nil, func() float64 { return float64(backlogs.Ledger()) })
	r.gauge("irca_audit_backlog_records", "Lines of the audit log that the gateway has no copy of yet.", nil, func() float64 { return float64(backlogs.Audit()) })
	m := &Ingress{
		refusals:     r.refusalsOf("ingress"),
		overhead:     r.meshTime("irca_ingress_overhead_seconds", "Time from the first check of a call until it goes to the server."),
		calls:        r.counters("irca_calls_total", "Calls that reached an ingress with a DET for one of its capabilities.", capabilityLabel, "outcome"),
		firstByte:    r.serverTimes("irca_upstream_first_byte_seconds", "Time from sending a call to the server until its answer begins.", capabilityLabel),
		duration:     r.serverTimes("irca_upstream_duration_seconds", "Time from sending a call to the server until its answer ends.", capabilityLabel),
		capabilities: map[string]*Capability{},
	}
	m.Capability(other)
	return m
}

// Refused counts a refusal.
func (m *Ingress) Refused(reason wire.Reason) {
	if m != nil {
		m.refusals.count(reason)
	}
}

// A Capability has the series of one capability.
type Capability struct {
	outcomes                      tally[string]
	overhead, firstByte, duration prometheus.Observer
}

// Capability returns the series of a capability in the catalogue, for the caller to keep.
func (m *Ingress) Capability(name string) *Capability {
	if m == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.capabilities[name] == nil && len(m.capabilities) > MaxCapabilities {
		name = other
	}
	if m.capabilities[name] == nil {
		m.capabilities[name] = &Capability{
			outcomes: newTally(m.calls, []string{Answered, "executed", "failed", Repeated, Refused, "not_sent", Unanswered, Unknown}, name),
			overhead: m.overhead, firstByte: m.firstByte.WithLabelValues(name), duration: m.duration.WithLabelValues(name),
		}
	}
	return m.capabilities[name]
}

// Times are the moments of a call at an ingress. Those that it did not reach are zero.
type Times struct{ Arrived, Sent, FirstByte, Ended time.Time }

// Called counts a call that has ended.
func (c *Capability) Called(outcome string, at Times) {
	if c == nil {
		return
	}
	c.outcomes.count(outcome)
	if !at.Sent.IsZero() {
		c.overhead.Observe(at.Sent.Sub(at.Arrived).Seconds())
	}
	if !at.FirstByte.IsZero() {
		c.firstByte.Observe(at.FirstByte.Sub(at.Sent).Seconds())
		c.duration.Observe(at.Ended.Sub(at.Sent).Seconds())
	}
}

// Egress has the metrics of an egress. None has a name in it, since its agent chooses the names.
type Egress struct {
	refusals           tally[wire.Reason]
	outcomes           tally[string]
	overhead, response prometheus.Observer
}

// Egress adds the metrics of an egress.
func (r *Registry) Egress() *Egress {
	return &Egress{
		refusals: r.refusalsOf("egress"),
		outcomes: newTally(r.counters("irca_egress_calls_total", "Calls that an egress made for its agent, however many attempts each took.", "outcome"), []string{Answered, Refused, Cancelled, Unknown}),
		overhead: r.meshTime("irca_egress_overhead_seconds", "Time that an egress took to have a call's first DET, from its cache or the gateway."),
		response: r.serverTimes("irca_egress_first_byte_seconds", "Time until an egress has an answer, or the start of one that it passes on as it comes.").WithLabelValues(),
	}
}

// Refused counts a refusal.
func (m *Egress) Refused(reason wire.Reason) {
	if m != nil {
		m.refusals.count(reason)
	}
}

// Authorized notes how long a call waited for its DET.
func (m *Egress) Authorized(took time.Duration) {
	if m != nil {
		m.overhead.Observe(took.Seconds())
	}
}

// Called counts a call. Only an answer is timed: a refusal's time could tell hidden from absent.
func (m *Egress) Called(outcome string, took time.Duration) {
	if m == nil {
		return
	}
	if m.outcomes.count(outcome); outcome == Answered {
		m.response.Observe(took.Seconds())
	}
}
