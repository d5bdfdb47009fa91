package mint

import (
	"testing"
	"time"

	"irca/gateway/registry"
	"irca/internal/wire"
)

func TestACriticalCallGoesWhereItsTwinWent(t *testing.T) {
	var homes twins
	now := time.Unix(1000, 0)
	expect := func(want, decision, unused string, instances ...string) {
		t.Helper()
		var routes []registry.Route
		for _, id := range instances {
			routes = append(routes, registry.Route{Target: wire.Target{Instance: id}})
		}
		route, err := homes.route([]byte("key"), wire.AuthorizeRequest{Unused: unused}, routes, decision, now)
		if want == "" && !wire.IsRefusal(err, wire.OutcomeUnknown) || want != "" && (err != nil || route.Target.Instance != want) {
			t.Fatalf("decision %s: got %v, %v; want instance %q", decision, route, err, want)
		}
	}
	expect("a", "1", "", "a")
	expect("b", "2", "1", "b") // the only call to a never arrived
	expect("b", "3", "", "a", "b", "c", "d", "e")
	expect("", "4", "", "a")
	expect("", "5", "3", "a") // decision 2 may have run
	now = now.Add(twinWindow)
	expect("a", "6", "", "a")
}
