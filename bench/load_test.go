package bench

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"irca/internal/hop"
	"irca/internal/meshtest"
	"irca/sidecar/mcp"
)

// settling is how long after its last call a process is still charged for it.
// That covers what it puts off, such as syncing and shipping its audit log.
const settling = 1200 * time.Millisecond

// idling is how long a new process is left alone before it counts as idle. Each of its periodic chores has run by then.
const idling = 12 * time.Second

// A call is a request that is ready to send, and the test of its answer.
type call struct {
	request *hop.Request
	isRight func(answer []byte) bool
}

func newCall(path string, r meshtest.Request, isRight func([]byte) bool) call {
	request := &hop.Request{Method: http.MethodPost, Path: path, Body: []byte(r.Body)}
	for name, values := range r.Header {
		request.Header.Set(name, values[0])
	}
	return call{request, isRight}
}

func (c call) send(ctx context.Context, conn hop.Handler) ([]byte, error) {
	resp, err := conn.Do(ctx, c.request)
	if err != nil {
		return nil, err
	}
	return hop.ReadAll(resp, mcp.MaxMessage)
}

// time makes the call, and fails unless its answer is right.
func (c call) time(ctx context.Context, conn hop.Handler) (time.Duration, error) {
	start := time.Now()
	answer, err := c.send(ctx, conn)
	elapsed := time.Since(start)
	if err == nil && !c.isRight(answer) {
		err = fmt.Errorf("wrong answer: %.500s", answer)
	}
	return elapsed, err
}

// connect returns n clients. Each carries one call at a time, and so keeps one connection.
func connect(b *testing.B, n int, address string, config *tls.Config) []hop.Handler {
	conns := make([]hop.Handler, n)
	for i := range conns {
		client := hop.NewClient(hop.ClientConfig{Network: "tcp", Address: address, TLS: config, MaxIdle: time.Minute})
		b.Cleanup(client.Close)
		conns[i] = client
	}
	return conns
}

// inParallel shares the jobs 0 to n-1 among workers, and stops at the first error.
func inParallel(b *testing.B, workers, n int, job func(ctx context.Context, worker, i int) error) {
	ctx, cancel := context.WithTimeout(b.Context(), 2*meshtest.Patience)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for worker := range workers {
		group.Go(func() error {
			ctx, cancel := context.WithCancel(ctx) // its own, so that workers share no lock
			defer cancel()
			for i := int(taken.Add(1)); i <= n; i = int(taken.Add(1)) {
				if err := job(ctx, worker, i-1); err != nil {
					return err
				}
			}
			return nil
		})
	}
	must(b, group.Wait())
}

// A subject is one row of a table. It shares its processes with no other.
type subject struct {
	name      string
	processes []process
	conns     []hop.Handler
	prepare   func(n int) []call // runs before the clock starts
}

// A result has one sample for each round. Times are in microseconds.
type result struct {
	p50, p99, perSecond series
	cpu                 map[string]series // per call, by role

	charging errgroup.Group // adds the last round to cpu
}

// compare gives the subjects their calls in turn, round after round, over conns of their connections.
func compare(b *testing.B, subjects []subject, conns int, calls func(subject) int) []*result {
	return compareOver(b, rounds(), subjects, conns, calls)
}

func compareOver(b *testing.B, rounds int, subjects []subject, conns int, calls func(subject) int) []*result {
	results := make([]*result, len(subjects))
	for i, s := range subjects {
		s.run(b, conns, s.prepare(max(calls(s)/4, 1))) // to connect and warm up
		results[i] = &result{cpu: map[string]series{}}
	}
	time.Sleep(settling)
	for range rounds {
		for i, s := range subjects {
			s.round(b, conns, calls(s), results[i])
		}
	}
	for _, r := range results {
		must(b, r.charging.Wait())
	}
	for _, s := range subjects {
		profile(b, fmt.Sprint(s.name, " ", conns), s.processes, func() { s.run(b, conns, s.prepare(calls(s))) })
	}
	return results
}

func (s subject) round(b *testing.B, conns, n int, r *result) {
	must(b, r.charging.Wait())
	calls := s.prepare(n)
	before := make([]time.Duration, len(s.processes))
	for i, p := range s.processes {
		var err error
		before[i], err = p.cpu()
		must(b, err)
	}

	start := time.Now()
	latencies := s.run(b, conns, calls)
	r.perSecond = append(r.perSecond, float64(n)/time.Since(start).Seconds())
	r.p50 = append(r.p50, latencies.quantile(0.5))
	if n >= 100 {
		r.p99 = append(r.p99, latencies.quantile(0.99))
	}

	r.charging.Go(func() error {
		time.Sleep(settling)
		for i, p := range s.processes {
			after, err := p.cpu()
			if err != nil {
				return err
			}
			r.cpu[p.role] = append(r.cpu[p.role], micros(after-before[i])/float64(n))
		}
		return nil
	})
}

// run sends each call as soon as a connection is free, and returns their latencies.
func (s subject) run(b *testing.B, conns int, calls []call) series {
	latencies := make(series, len(calls))
	inParallel(b, conns, len(calls), func(ctx context.Context, conn, i int) error {
		elapsed, err := calls[i].time(ctx, s.conns[conn])
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		latencies[i] = micros(elapsed)
		return nil
	})
	return latencies
}

// always gives every subject the same number of calls.
func always(n int) func(subject) int { return func(subject) int { return scaled(n) } }

// each returns a subject's prepare, given how to make one call.
func each(makeCall func(i int) call) func(n int) []call {
	return func(n int) []call {
		calls := make([]call, n)
		for i := range calls {
			calls[i] = makeCall(i)
		}
		return calls
	}
}
