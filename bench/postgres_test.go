package bench

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"irca/gateway/store"
	"irca/internal/hop"
	"irca/internal/meshtest"
	"irca/internal/postgres/pgtest"
	"irca/internal/wire"
)

// BenchmarkPostgreSQL measures authorizations by gateways that share a database, which syncs its commits.
func BenchmarkPostgreSQL(b *testing.B) {
	server := pgtest.Start(b, "-c", "fsync=on")
	url, key := server.NewDatabase(b), filepath.Join(b.TempDir(), "key")
	must(b, os.WriteFile(key, []byte(strings.Repeat("A", 43)+"="), 0o600))
	flags := append(profilingFlags(), "--database", url, "--database-key-file", key)
	meshes := []*meshtest.Mesh{meshtest.Start(b, shopPolicy, flags...), meshtest.Start(b, shopPolicy, flags...)}
	meshes[0].Ingress("shop", "--upstream", "http://"+startUpstream(b, shopTools())+"/mcp")
	agent, keys := meshes[1].Enrol("agent"), scaled(500_000)
	meshtest.Eventually(b, "both gateways know the shop", func() bool {
		return agent.Ask(wire.PathAuthorize, wire.AuthorizeRequest{Node: "shop"}).Status == http.StatusOK
	})
	pgtest.Exec(b, url, fmt.Sprintf(`INSERT INTO placements SELECT sha256(n::text::bytea), 'agent', 'gone', 'boot', '', %d FROM generate_series(1, %d) n`,
		time.Now().Add(store.PlacementLifetime).Unix(), keys))

	var conns [2][]hop.Handler // to one gateway, and to both
	for i := range busy {
		conns[0] = append(conns[0], connect(b, 1, meshes[0].Address, agent.TLS())...)
		conns[1] = append(conns[1], connect(b, 1, meshes[i%2].Address, agent.TLS())...)
	}
	gatewaysCPU := func() time.Duration {
		return cpuOf(b, measured("", meshes[0].Gateway)) + cpuOf(b, measured("", meshes[1].Gateway))
	}
	t := newTable(b, fmt.Sprintf("Authorizations on PostgreSQL, with %d idempotency keys placed. All share this machine.", keys),
		"", "gateways", fmt.Sprintf("a second at %d connections", busy), "p99 µs", "gateways' CPU µs", "database's", "p50 µs at one")
	for _, row := range []struct {
		name  string
		kind  kind
		keyed bool
	}{{"read", exactRead, false}, {"write", durableWrite, false}, {"write with the caller's key", durableWrite, true}} {
		prepare := each(func(i int) call {
			ask := askFor(row.kind, i)
			if row.keyed {
				ask.IdempotencyKey = wire.NewID()
			}
			return authorization(b, ask)
		})
		for at, conns := range conns {
			s := subject{name: row.name, conns: conns}
			s.run(b, busy, prepare(2*busy))
			var perSecond, p99, ours, theirs, p50 series
			for range rounds() {
				calls := prepare(scaled(1500))
				n, gateways, database, start := float64(len(calls)), gatewaysCPU(), familyCPU(b, server.PID), time.Now()
				p99 = append(p99, s.run(b, busy, calls).quantile(0.99))
				perSecond = append(perSecond, n/time.Since(start).Seconds())
				ours, theirs = append(ours, micros(gatewaysCPU()-gateways)/n), append(theirs, micros(familyCPU(b, server.PID)-database)/n)
				p50 = append(p50, s.run(b, 1, prepare(scaled(100))).quantile(0.5))
			}
			t.row(row.name, at+1, perSecond, p99, ours, theirs, p50)
		}
	}
	t.print()
}

// familyCPU adds up the CPU time of a process's children that are still there.
func familyCPU(b *testing.B, parent int) (sum time.Duration) {
	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", parent))
	must(b, err)
	for child := range strings.FieldsSeq(string(children)) {
		pid, err := strconv.Atoi(child)
		must(b, err)
		if used, err := (process{pid: pid}).cpu(); err == nil {
			sum += used
		}
	}
	return sum
}
