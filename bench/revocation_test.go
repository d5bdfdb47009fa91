package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"irca/internal/hop"
	"irca/internal/meshtest"
	"irca/internal/strictjson"
	"irca/internal/wire"
)

// probePause keeps the probe from taking a core, and is the resolution of its measure.
const probePause = time.Millisecond

// BenchmarkRevocation revokes a channel that every node is in, over and over.
func BenchmarkRevocation(b *testing.B) {
	s := startShop(b, startUpstream(b, shopTools()))
	agent, gateway := s.Enrol("agent"), measured("gateway", s.Gateway)
	probes, ingress := authorized(b, s, agent, scopedRead), connect(b, 1, s.ingress.Address, agent.TLS())[0]
	request := wire.RevokeRequest{Kind: wire.KindChannel, Name: "sales"}

	alone := gateway.megabytes(b, resident)
	workers := startFleet(b, s.Mesh, scaled(1000), wire.Denial{Kind: request.Kind, Name: request.Name})
	connected := gateway.megabytes(b, resident)

	var answered, refused, everywhere series
	revoke := func() {
		probe := probes(1)[0]
		_, err := probe.time(b.Context(), ingress)
		must(b, err)

		var probing errgroup.Group
		start := time.Now()
		probing.Go(func() error {
			err := untilRevoked(b.Context(), probe, ingress)
			refused = append(refused, millis(time.Since(start)))
			return err
		})
		s.Post(wire.PathRevoke, request, new(wire.Change))
		answered = append(answered, millis(time.Since(start)))
		everywhere = append(everywhere, millis(workers.await(b, workers.changes).Sub(start)))
		must(b, probing.Wait())

		undo := request
		undo.WaitMillis = meshtest.Patience.Milliseconds()
		s.Post(wire.PathUnrevoke, undo, new(wire.Change))
		workers.await(b, workers.changes)
	}
	before, err := gateway.cpu()
	must(b, err)
	for range scaled(200) {
		revoke()
	}
	after, err := gateway.cpu()
	must(b, err)

	t := newTable(b, fmt.Sprintf("Revocation: %d times a channel, with %d nodes on xDS that all need the denial. Milliseconds from the API call until:", len(refused), len(workers.nodes)),
		"", "p50", "p90", "p99", "max")
	row := func(name string, s series) {
		t.row(name, s.quantile(0.5), s.quantile(0.9), s.quantile(0.99), s.quantile(1))
	}
	row("the API answers", answered)
	row("an ingress refuses", refused)
	row("every node has the denial", everywhere)
	t.print()
	fmt.Printf("Each change, acknowledgements included, takes %.1f ms of the gateway's CPU. The nodes share its machine.\n", millis(after-before)/float64(2*len(refused)))
	fmt.Printf("It is resident in %.0f MB before the nodes connect, %.0f MB after, and %.0f MB at its peak.\n\n", alone, connected, gateway.megabytes(b, peakResident))
	profile(b, "", []process{gateway}, revoke)
}

// untilRevoked repeats a call for as long as it works. Any other end than "revoked" is an error.
func untilRevoked(ctx context.Context, probe call, ingress hop.Handler) error {
	ctx, cancel := context.WithTimeout(ctx, meshtest.Patience)
	defer cancel()
	for ; ; time.Sleep(probePause) {
		answer, err := probe.send(ctx, ingress)
		if err != nil {
			return err
		}
		if probe.isRight(answer) {
			continue
		}
		if message, _ := strictjson.Parse(answer); !(meshtest.Answer{Message: message}).Is(wire.Revoked) {
			return fmt.Errorf("wrong refusal: %.500s", answer)
		}
		return nil
	}
}
