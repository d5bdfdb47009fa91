package bench

import (
	"bytes"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"irca/identity/det"
	"irca/internal/audit"
	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

// BenchmarkAuthorize measures what one exact DET costs the gateway, with its record.
func BenchmarkAuthorize(b *testing.B) {
	upstream := startUpstream(b, shopTools())
	var subjects []subject
	var recounts []func()
	for _, k := range []kind{exactRead, durableWrite} {
		s, asked := startShop(b, upstream), 0
		subjects = append(subjects, subject{
			k.name, []process{measured("gateway", s.Gateway)}, connect(b, busy, s.Address, s.Enrol("agent").TLS()),
			each(func(i int) call { asked++; return authorization(b, askFor(k, i)) }),
		})
		recounts = append(recounts, func() {
			if recorded := grants(b, s.Data); recorded != asked {
				b.Fatalf("%s: %d authorizations, and %d records", k.name, asked, recorded)
			}
		})
	}
	results := compare(b, subjects, busy, always(8000))
	for _, recount := range recounts {
		recount()
	}

	t := newTable(b, fmt.Sprintf("Authorizations at %d connections. Each is found in the gateway's log afterwards.", busy), "", "CPU µs", "a second", "p50 µs", "p99 µs", "peak MB")
	for i, r := range results {
		t.row(subjects[i].name, r.cpu["gateway"], r.perSecond, r.p50, r.p99, subjects[i].processes[0].megabytes(b, peakResident))
	}
	t.print()
	goals := newTargets(b)
	for i, r := range results {
		var rate series
		for _, cost := range r.cpu["gateway"] {
			rate = append(rate, micros(time.Second)/cost)
		}
		goals.atLeast(subjects[i].name+": authorizations per CPU-second", rate, 10_000)
	}
	goals.print()
}

func askFor(k kind, i int) wire.AuthorizeRequest {
	return wire.AuthorizeRequest{Capability: "shop/" + k.tool, ParamsDigest: det.Digest(det.NewSalt(), []byte(order(i, oneItem)))}
}

// authorization asks for a DET, which must be for the digest that was sent.
func authorization(b *testing.B, ask wire.AuthorizeRequest) call {
	body, err := json.Marshal(ask)
	must(b, err)
	return newCall(wire.PathAuthorize, meshtest.Request{Header: http.Header{"Content-Type": {mcp.JSON}}, Body: string(body)}, func(answer []byte) bool {
		var granted wire.Authorization
		return json.Unmarshal(answer, &granted) == nil && isFor(granted, ask)
	})
}

func isFor(granted wire.Authorization, ask wire.AuthorizeRequest) bool {
	claims, _, err := det.Inspect(granted.DET)
	return err == nil && bytes.Contains(claims, []byte(ask.ParamsDigest))
}

func grants(b *testing.B, data string) (n int) {
	for _, err := range audit.Records(audit.Dir(data), audit.Filter{Events: []audit.Event{audit.Granted}}) {
		must(b, err)
		n++
	}
	return n
}
