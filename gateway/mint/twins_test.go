package mint

import (
	"errors"
	"testing"
	"time"

	"irca/gateway/registry"
	"irca/gateway/store"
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
		route, err := homes.route(new(store.Store), []byte("key"), wire.AuthorizeRequest{Unused: unused}, routes, decision, now)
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

func TestASessionElsewhereCannotRepeatACallWhoseInstanceIsDown(t *testing.T) {
	var homes twins
	now := time.Unix(1000, 0)
	both := []registry.Route{{Target: wire.Target{Instance: "a"}}, {Target: wire.Target{Instance: "b"}}}
	inSession := func(instance string, up []registry.Route) error {
		_, err := homes.route(new(store.Store), []byte("key"), wire.AuthorizeRequest{Instance: instance}, up, wire.NewID(), now)
		return err
	}
	if err := errors.Join(inSession("a", both), inSession("b", both)); err != nil {
		t.Errorf("with both up: %v", err)
	}
	if err := inSession("b", both[1:]); !wire.IsRefusal(err, wire.OutcomeUnknown) {
		t.Errorf("with the first down: %v", err)
	}
	now = now.Add(twinWindow)
	if err := inSession("b", both[1:]); err != nil {
		t.Errorf("after the window: %v", err)
	}
}
