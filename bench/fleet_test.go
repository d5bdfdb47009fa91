package bench

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"irca/internal/api"
	"irca/internal/audit"
	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/xds"
)

// shippedCalls is how many calls a node's batch of records tells of.
const shippedCalls = 20

// BenchmarkFleet measures a gateway to which many nodes are connected as sidecars are:
// each follows xDS, and asks for DETs and ships its log on a connection that it keeps.
func BenchmarkFleet(b *testing.B) {
	s := startShop(b, startUpstream(b, shopTools()))
	gateway, size := measured("gateway", s.Gateway), scaled(5000)
	t := newTable(b, fmt.Sprintf("A gateway with %d nodes, which are clients in this process.", size), "", "CPU µs for each", "s", "resident MB", "peak MB")
	var peak, heartbeats float64 // their share of a core
	step := func(name string, times int, work func()) {
		start := time.Now()
		used := micros(cpuOver(b, gateway, work)) - heartbeats*micros(time.Since(start))
		peak = max(peak, gateway.megabytes(b, peakResident))
		t.row(name, used/float64(times), time.Since(start).Seconds(), gateway.megabytes(b, resident), gateway.megabytes(b, peakResident))
	}
	// inTurn has the nodes take turns at a job, until it has been done so many times.
	inTurn := func(times int, job func(ctx context.Context, node int) error) {
		inParallel(b, busy, times, func(ctx context.Context, _, i int) error { return job(ctx, i%size) })
	}
	stepInTurn := func(name string, times int, job func(ctx context.Context, node int) error) {
		step(name, times, func() { inTurn(times, job) })
	}

	var workers fleet
	step("enrol, and follow xDS", size, func() { workers = startFleet(b, s.Mesh, size, wire.Denial{}) })
	const watched = 2 * xds.HeartbeatInterval
	heartbeats = micros(cpuOver(b, gateway, func() { time.Sleep(watched) })) / micros(watched)
	logs, clients := make([][2][]byte, size), make([]*api.Client, size)
	inTurn(size, func(_ context.Context, i int) (err error) {
		clients[i] = api.NewClient(s.Address, workers.nodes[i].TLS())
		b.Cleanup(clients[i].Close)
		logs[i], err = twoBatches(workers.nodes[i], workerName(i))
		return err
	})
	mint := func(ctx context.Context, i int) error {
		ask, granted := askFor(exactRead, i), new(wire.Authorization)
		if err := clients[i].Post(ctx, wire.PathAuthorize, ask, granted); err != nil || isFor(*granted, ask) {
			return err
		}
		return fmt.Errorf("wrong answer: %+v", granted)
	}
	ship := func(batch int) func(context.Context, int) error {
		return func(ctx context.Context, i int) error {
			var shipped wire.Shipped
			err := clients[i].PostLines(ctx, wire.PathAudit, logs[i][batch], &shipped)
			if err == nil && shipped.After < uint64(2*shippedCalls*(batch+1)) {
				err = fmt.Errorf("the mirror ends at line %d", shipped.After)
			}
			return err
		}
	}
	stepInTurn("connect to the API, and get a DET", size, mint)
	stepInTurn("get another", 4*size, mint)
	stepInTurn("start a mirror", size, ship(0))
	stepInTurn(fmt.Sprintf("ship the records of %d calls", shippedCalls), size, ship(1))
	profile(b, "", []process{gateway}, func() { time.Sleep(time.Second) })
	stepInTurn("renew a certificate", size/5, func(ctx context.Context, i int) error { return workers.nodes[i].Enrol(ctx) })

	s.Gateway.Kill()
	s.StartGateway()
	gateway = measured("gateway", s.Gateway)
	beating := heartbeats
	heartbeats = 0
	step("all come back at once, after a restart", size, func() { workers.await(b, workers.connections) })
	t.print()
	fmt.Printf("Their heartbeats take %.2f of a core, which only the first row and the last include.\n", beating)

	goals := newTargets(b)
	goals.atMost(fmt.Sprintf("peak MB with %d nodes", size), series{peak}, 500)
	goals.print()
}

func cpuOf(b *testing.B, p process) time.Duration {
	used, err := p.cpu()
	must(b, err)
	return used
}

func cpuOver(b *testing.B, p process, work func()) time.Duration {
	before := cpuOf(b, p)
	work()
	return cpuOf(b, p) - before
}

// twoBatches writes a node's log, and returns it in the two halves in which it would be shipped.
func twoBatches(node *meshtest.Client, name string) (batches [2][]byte, _ error) {
	log, err := audit.Open(audit.Config{Dir: filepath.Join(node.Dir, "audit"), Name: audit.InstanceName(name, node.Instance()), Key: node.Key()})
	if err != nil {
		return batches, err
	}
	defer log.Close()
	var after uint64
	for half := range batches {
		for range shippedCalls {
			record := audit.Record{
				Event: audit.Dispatched, ID: wire.NewID(), DET: wire.NewID(), TraceID: wire.NewID(),
				Caller: "agent", Instance: node.Instance(), Capability: name + "/check",
			}
			if err := log.Append(&record); err != nil {
				return batches, err
			}
			if err := log.Append(&audit.Record{Event: audit.Completed, ID: record.ID, Outcome: "answered"}); err != nil {
				return batches, err
			}
		}
		if err := log.Commit(&audit.Record{Event: audit.Started}); err != nil {
			return batches, err
		}
		if batches[half], err = log.Batch(after, audit.MaxBatchBytes); err != nil {
			return batches, err
		}
		after += uint64(bytes.Count(batches[half], []byte("\n")))
	}
	return batches, nil
}

// A fleet is enrolled nodes that follow the gateway as sidecars do, but from this process.
type fleet struct {
	nodes       []*meshtest.Client
	changes     chan time.Time // when a node gained or lost the denial
	connections chan time.Time // when one had its state again, on a new stream
}

func workerName(i int) string { return fmt.Sprint("worker-", i) }

func startFleet(b *testing.B, m *meshtest.Mesh, size int, denial wire.Denial) fleet {
	f := fleet{make([]*meshtest.Client, size), make(chan time.Time, size), make(chan time.Time, size)}
	var running sync.WaitGroup
	b.Cleanup(running.Wait)
	inParallel(b, busy, size, func(_ context.Context, _, i int) error {
		f.nodes[i] = m.Enrol(workerName(i))
		return nil
	})
	inParallel(b, busy, size, func(_ context.Context, _, i int) error {
		had, streams, connected := false, 0, make(chan struct{})
		client := &xds.Client{
			Address: m.Address, TLS: f.nodes[i].TLS(), Boot: wire.NewID(),
			Holder: xds.NewHolder(), Now: time.Now, Logger: slog.New(slog.DiscardHandler),
			Connected: func() {
				switch streams++; streams {
				case 1:
					close(connected)
				case 2:
					f.connections <- time.Now()
				}
			},
			Applied: func(s *xds.State) {
				if has := s.Denials.Has(denial.Kind, denial.Name); has != had {
					had = has
					f.changes <- time.Now()
				}
			},
		}
		running.Go(func() { client.Run(b.Context()) })
		select {
		case <-connected:
			return nil
		case <-time.After(meshtest.Patience):
			return fmt.Errorf("node %d of %d got no state", i+1, size)
		}
	})
	return f
}

// await waits for an event from every node, and returns the time of the last.
func (f fleet) await(b *testing.B, events <-chan time.Time) (last time.Time) {
	giveUp := time.After(meshtest.Patience)
	for heard := range f.nodes {
		select {
		case at := <-events:
			if at.After(last) {
				last = at
			}
		case <-giveUp:
			b.Fatalf("only %d of %d nodes were heard from", heard, len(f.nodes))
		}
	}
	return last
}
