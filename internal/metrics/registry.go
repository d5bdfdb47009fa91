// Package metrics counts what a gateway or a sidecar does, for Prometheus.
//
// Every series is looked up ahead of the calls that it counts. A label's value
// comes from a fixed list, the policy or a catalogue, and never from a request.
// A nil Ingress, Capability or Egress counts nothing.
package metrics

import (
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"irca/identity"
	"irca/internal/version"
	"irca/internal/wire"
)

// other is the label value for what a list does not have, or has no room for.
const other = "other"

// A Registry has the metrics of one gateway or one sidecar.
type Registry struct {
	open      *prometheus.Registry // for anyone, once the capability label is summed away
	private   *prometheus.Registry // what even a sum would give away
	factory   promauto.Factory     // of open
	refusals  *prometheus.CounterVec
	tokenFile string
	scraping  sync.Mutex // so that a flood of scrapes takes one core at most
}

// New returns a registry that tells names to a scraper with the token in tokenFile, or to none if that is "".
func New(tokenFile string) (*Registry, error) {
	r := &Registry{open: prometheus.NewRegistry(), private: prometheus.NewRegistry(), tokenFile: tokenFile}
	if _, err := r.token(); err != nil {
		return nil, err
	}
	r.open.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	r.factory = promauto.With(r.open)
	r.refusals = r.counters("irca_refusals_total", "Requests that were refused, by the part that refused or passed the refusal to its agent.", "role", "reason")
	r.gauge("irca_build_info", "Always 1; the labels name the build.", prometheus.Labels{"version": version.String(), "goversion": runtime.Version()}, func() float64 { return 1 })
	return r, nil
}

// WatchIdentity reports on the certificates of source.
func (r *Registry) WatchIdentity(source *identity.Source) {
	expiry := func(certificate string, at func() time.Time) {
		r.gauge("irca_certificate_expiry_timestamp_seconds", "When a certificate expires.", prometheus.Labels{"certificate": certificate}, func() float64 { return float64(at().Unix()) })
	}
	expiry("svid", func() time.Time {
		svid, _ := source.GetX509SVID() // which never fails
		return svid.Certificates[0].NotAfter
	})
	expiry("root", func() time.Time { return source.Roots()[0].NotAfter })
	r.flag("irca_certificate_renewal_due", "1 while the SVID should have been renewed.", source.NeedsRenewal)
}

// WatchRevision reports the revision in force.
func (r *Registry) WatchRevision(revision func() uint64) {
	r.gauge("irca_revision", "The revision of policy, denials and keys that is in force.", nil, func() float64 { return float64(revision()) })
}

// WatchHeartbeat reports how stale a sidecar's state may be.
func (r *Registry) WatchHeartbeat(silence func() time.Duration) {
	r.gauge("irca_xds_silence_seconds", "Time since the gateway last vouched for this sidecar's state.", nil, func() float64 { return silence().Seconds() })
}

func (r *Registry) gauge(name, help string, labels prometheus.Labels, read func() float64) {
	r.factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, read)
}

func (r *Registry) flag(name, help string, isSet func() bool) {
	r.gauge(name, help, nil, func() float64 {
		if isSet() {
			return 1
		}
		return 0
	})
}

func (r *Registry) counters(name, help string, labels ...string) *prometheus.CounterVec {
	return r.factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}

// meshTime is a histogram of the mesh's own work, which takes from microseconds to a few writes to the disk.
func (r *Registry) meshTime(name, help string) prometheus.Observer {
	buckets := []float64{.000025, .00005, .0001, .00025, .0005, .001, .0025, .005, .01, .025, .1, .25, 1, 5}
	return r.factory.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
}

// serverTimes are histograms of work that includes a server's, which can take minutes.
func (r *Registry) serverTimes(name, help string, labels ...string) *prometheus.HistogramVec {
	buckets := []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 30, 120, 600}
	return r.factory.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
}

func (r *Registry) refusalsOf(role string) tally[wire.Reason] {
	return newTally(r.refusals, append(wire.Reasons(), other), role)
}

// A tally has a counter for each of a few values. The last also counts those that it does not know.
type tally[T ~string] struct {
	values   []T
	counters []prometheus.Counter
}

// newTally takes the values for the last label of vec, and fixed for those before it.
func newTally[T ~string](vec *prometheus.CounterVec, values []T, fixed ...string) tally[T] {
	t := tally[T]{values: values}
	for _, value := range values {
		t.counters = append(t.counters, vec.WithLabelValues(append(fixed, string(value))...))
	}
	return t
}

func (t tally[T]) count(value T) {
	i := slices.Index(t.values, value)
	if i < 0 {
		i = len(t.values) - 1
	}
	t.counters[i].Inc()
}
