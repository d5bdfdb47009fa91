package bench

import (
	"context"
	"crypto/tls"
	"net/http"
	"testing"

	"irca/internal/hop"
	"irca/sidecar/mcp"
)

// BenchmarkNewConnections makes each call on a connection of its own.
func BenchmarkNewConnections(b *testing.B) {
	upstream := startUpstream(b, shopTools())
	r := newRivals(b, upstream)
	var subjects []subject
	for _, f := range []front{r.nginx(b), r.bare(b), r.envoy(b, true), startShop(b, upstream).front(b, scopedRead)} {
		f.tls.CurvePreferences = []tls.CurveID{tls.X25519} // which all of them have
		f.conns = []hop.Handler{hop.HandlerFunc(f.connectAndDo)}
		subjects = append(subjects, f.subject)
	}
	results := compare(b, subjects, 1, always(300))

	t := newTable(b, "New connections: a full mutual TLS 1.3 handshake with X25519 and one call, one at a time.", "", "CPU µs", "p50 µs", "p99 µs", "peak MB")
	for i, r := range results {
		t.row(subjects[i].name, r.cpu["proxy"], r.p50, r.p99, subjects[i].processes[0].megabytes(b, peakResident))
	}
	t.print()
}

func (f front) connectAndDo(ctx context.Context, req *hop.Request) (*hop.Response, error) {
	client := hop.NewClient(hop.ClientConfig{Network: "tcp", Address: f.address, TLS: f.tls})
	defer client.Close()
	answer, err := call{request: req}.send(ctx, client)
	return hop.Reply(http.StatusOK, mcp.JSON, answer), err
}
