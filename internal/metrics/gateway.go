package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"irca/internal/wire"
)

// Gateway has the metrics of a gateway.
type Gateway struct {
	refusals                        tally[wire.Reason]
	exact, scoped                   tally[wire.Effect]
	verdicts                        tally[string]
	minting, searching, confidences prometheus.Observer
}

// A Mesh is what a gateway knows at the time of a scrape.
type Mesh struct {
	Lag            func() (behind int, since time.Duration) // of the instances that lack the revision
	PolicyRejected func() bool
	Nodes          func() []wire.NodeStatus
	Pending        func() (int, error)
}

// Gateway adds the metrics of a gateway, whose searches have the given verdicts.
func (r *Registry) Gateway(mesh Mesh, verdicts ...string) *Gateway {
	r.gauge("irca_xds_instances_behind", "Instances that have not acknowledged the revision in force.", nil, func() float64 {
		behind, _ := mesh.Lag()
		return float64(behind)
	})
	r.gauge("irca_xds_lag_seconds", "Age of the revision in force while an instance has not acknowledged it, and else 0.", nil, func() float64 {
		if behind, since := mesh.Lag(); behind > 0 {
			return since.Seconds()
		}
		return 0
	})
	r.flag("irca_policy_rejected", "1 while the policy file has an edit that the gateway did not accept.", mesh.PolicyRejected)
	r.private.MustRegister(inventory{
		Mesh:         mesh,
		instances:    prometheus.NewDesc("irca_instances", "Enrolled instances of a node.", []string{"node", "state"}, nil),
		capabilities: prometheus.NewDesc("irca_capabilities", "Definitions that a node offers.", []string{"node", "state"}, nil),
		pending:      prometheus.NewDesc("irca_pending_decisions", "Calls and definitions that wait for an operator.", nil, nil),
	})
	mints := r.counters("irca_mints_total", "DETs that were signed.", "binding", "effect")
	return &Gateway{
		refusals:  r.refusalsOf("gateway"),
		exact:     newTally(mints, []wire.Effect{wire.Read, wire.Write, wire.Critical}, string(wire.Exact)),
		scoped:    newTally(mints, []wire.Effect{wire.Read}, string(wire.Scoped)),
		minting:   r.meshTime("irca_mint_duration_seconds", "Time to decide on, record and sign a DET."),
		verdicts:  newTally(r.counters("irca_discoveries_total", "Searches that were answered.", "verdict"), verdicts),
		searching: r.meshTime("irca_discovery_duration_seconds", "Time to answer a search."),
		confidences: r.factory.NewHistogram(prometheus.HistogramOpts{
			Name: "irca_discovery_confidence", Help: "Confidence of a search's best match, or 0 if it has none.",
			Buckets: []float64{.1, .2, .3, .4, .5, .6, .7, .8, .9, .95, 1},
		}),
	}
}

// Refused counts a refusal.
func (m *Gateway) Refused(reason wire.Reason) { m.refusals.count(reason) }

// Minted counts a DET.
func (m *Gateway) Minted(a *wire.Authorization, took time.Duration) {
	if m.minting.Observe(took.Seconds()); a.Binding == wire.Scoped {
		m.scoped.count(a.Effect)
	} else {
		m.exact.count(a.Effect)
	}
}

// Discovered counts a search.
func (m *Gateway) Discovered(verdict string, confidence float64, took time.Duration) {
	m.verdicts.count(verdict)
	m.confidences.Observe(confidence)
	m.searching.Observe(took.Seconds())
}

// An inventory says what the mesh has, which is what channels hide.
type inventory struct {
	Mesh
	instances, capabilities, pending *prometheus.Desc
}

func (i inventory) Describe(out chan<- *prometheus.Desc) {
	out <- i.instances
	out <- i.capabilities
	out <- i.pending
}

func (i inventory) Collect(out chan<- prometheus.Metric) {
	for _, node := range i.Nodes() {
		instances, capabilities := map[string]float64{"serving": 0}, map[string]float64{} // so that a node's last server going shows
		for _, instance := range node.Instances {
			instances[instance.State]++
		}
		for _, capability := range node.Capabilities {
			capabilities[capability.State]++
		}
		for desc, counts := range map[*prometheus.Desc]map[string]float64{i.instances: instances, i.capabilities: capabilities} {
			for state, n := range counts {
				out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, n, node.Name, state)
			}
		}
	}
	if n, err := i.Pending(); err == nil { // a store that is down is when the other series are most wanted
		out <- prometheus.MustNewConstMetric(i.pending, prometheus.GaugeValue, float64(n))
	}
}
