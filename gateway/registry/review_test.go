package registry

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"irca/gateway/state"
	"irca/gateway/store"
	"irca/identity"
	"irca/internal/wire"
)

// A rollout is a registry on a store of format 1. That is the backup of a throwaway
// mesh, in which the role lender is revoked and one instance of bank serves score and rates.
type rollout struct {
	*Registry
	t     *testing.T
	state *state.State
	clock time.Time
	old   identity.Peer
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRollout(t *testing.T) *rollout {
	packed := must(os.Open("testdata/format1.db.gz"))
	defer packed.Close()
	r, path := &rollout{t: t, clock: time.Unix(1000, 0)}, filepath.Join(t.TempDir(), store.FileName)
	r.check(os.WriteFile(path, must(io.ReadAll(must(gzip.NewReader(packed)))), 0o600))
	s, now := must(store.Open(path)), func() time.Time { return r.clock }
	t.Cleanup(func() { s.Close() })
	r.state, r.Registry = must(state.Open(s, state.PolicyFile{}, now)), must(Open(s, now))
	r.old = identity.Peer{Name: "bank", Instance: must(s.Instances())[0].ID}
	return r
}

func (r *rollout) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// serve has an instance offer score with a description, and returns the digest if that is held.
func (r *rollout) serve(instance, description string) (digest string) {
	r.Enrolled("bank", instance)
	tool := wire.Tool{Definition: fmt.Appendf(nil, `{"name":"score","description":%q,"inputSchema":{"type":"object"}}`, description)}
	registration := wire.Registration{Address: "bank:1", Boot: "boot", Tools: []wire.Tool{tool}}
	must(r.Register(r.state.Current().Policy, identity.Peer{Name: "bank", Instance: instance}, registration, func(Change) error { return nil }))
	for _, h := range r.Held(r.state.Current()) {
		if slices.Contains(h.Instances, instance) {
			return h.Definition.Digest
		}
	}
	return ""
}

func (r *rollout) approve(digest string) {
	r.clock = r.clock.Add(time.Millisecond)
	must(r.state.Review([]store.Review{{Node: "bank", Name: "score", Digest: digest, Approved: true, Decided: r.clock}}))
}

func (r *rollout) accepted() string {
	return string(must(r.Accepted(r.state.Current().Policy, wire.Capability{Node: "bank", Name: "score"})).JSON)
}

func TestAStoreOfFormat1OpensWhole(t *testing.T) {
	r := newRollout(t)
	if !r.state.Current().Denials.Has(wire.KindRole, "lender") || len(r.Pins("bank")) != 2 || len(r.Held(r.state.Current())) != 0 {
		t.Fatalf("denials %v, pins %v", r.state.Current().Denials, r.Pins("bank"))
	}
	if r.serve(r.old.Instance, "changed") == "" {
		t.Error("a changed definition was not held against the stored pin")
	}
	if got := r.accepted(); !strings.Contains(got, "Fetch a score") {
		t.Errorf("the accepted definition is %q", got)
	}
}

func TestTheAcceptedTextOutlivesASweep(t *testing.T) {
	r := newRollout(t)
	r.check(r.KeepAccepted(r.state.Current().Policy))
	r.clock = r.clock.Add(forgetAfter)
	r.check(r.Sweep())
	if got := r.accepted(); len(r.node("bank").instances) != 0 || !strings.Contains(got, "Fetch a score") {
		t.Errorf("the accepted definition is %q", got)
	}
}

func TestAnApprovalRunsItsCourse(t *testing.T) {
	const first, second, third = "Fetch a score", "second", "third"
	for _, tt := range []struct {
		name    string
		after   time.Duration
		serving []string // of those approved in this order: second, third
		pin     bool     // third
		end     int
	}{
		{"the pinned one is still served", RolloutTime - 1, []string{first, third}, false, 0},
		{"an earlier approval is still served", 0, []string{second, third}, false, 0},
		{"nothing is up", 0, nil, false, 0},
		{"the roll-out is complete", 0, []string{third, third}, true, 2},
		{"a straggler is overdue", RolloutTime, []string{first, third}, true, 2},
		{"nothing is up, and it is overdue", RolloutTime, nil, true, 2},
		{"it was rolled back", RolloutTime, []string{first}, false, 1},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := newRollout(t)
			r.approve(r.serve("canary", second))
			latest := r.serve("canary", third)
			r.approve(latest)
			must(r.Deregister(r.old, true))
			must(r.Deregister(identity.Peer{Name: "bank", Instance: "canary"}, true))
			r.clock = r.clock.Add(tt.after)
			for i, description := range tt.serving {
				if r.serve(fmt.Sprint(i), description) != "" {
					t.Fatalf("%q is held", description)
				}
			}
			toPin, toEnd := r.Settle(r.state.Current())
			if (len(toPin) == 1 && toPin[0].Digest == latest) != tt.pin || len(toEnd) != tt.end || tt.end > 0 && toEnd[tt.end-1].Digest != latest {
				t.Errorf("pins %v, and ends %v", toPin, toEnd)
			}
		})
	}
}
