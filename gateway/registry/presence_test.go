package registry

import (
	"path/filepath"
	"testing"
	"time"

	"irca/gateway/state"
	"irca/gateway/store"
	"irca/identity"
	"irca/internal/policy"
	"irca/internal/wire"
)

func TestAnInstancesLife(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	now, bank := time.Unix(1000, 0), identity.Peer{Name: "bank", Instance: "1"}
	p, err := policy.Parse("policy", []byte("trust_domain: bank.example\nnodes: {bank: {channels: [finance]}}"))
	check(err)
	s, err := store.Open(filepath.Join(t.TempDir(), store.FileName))
	check(err)
	defer s.Close()
	check(s.AddJoinToken([]byte("token"), bank.Name, now.Add(time.Hour)))
	_, err = s.Admit(store.Applicant{Node: bank.Name, Instance: bank.Instance, PublicKey: []byte("key"), TokenHash: []byte("token")}, now)
	check(err)
	r, err := Open(s, func() time.Time { return now })
	check(err)

	register := func(boot string, channels ...string) error {
		registration := wire.Registration{Address: "bank:1", Boot: boot, Channels: channels, Tools: []wire.Tool{{Definition: []byte(`{"name":"score"}`)}}}
		_, err := r.Register(p, bank, registration, func(Change) error { return nil })
		return err
	}
	caller := Caller{Node: "agent", Grant: policy.Grant{Tenant: "default", Channels: []string{"finance"}}, State: &state.Snapshot{Policy: p}}
	expect := func(when string, want wire.Reason) {
		t.Helper()
		_, err := r.Routes(caller, wire.Capability{Node: "bank", Name: "score"})
		if callable := want == ""; (err == nil) != callable || !callable && !wire.IsRefusal(err, want) || (len(r.Visible(caller)) == 1) != callable {
			t.Errorf("%s: got %v, want %q", when, err, want)
		}
	}

	if err := register("first", make([]string, maxNames+1)...); !wire.IsRefusal(err, wire.Malformed) {
		t.Errorf("too many channels: got %v", err)
	}
	expect("before it registers", wire.NotFound)
	check(register("first"))
	now = now.Add(lease - 1)
	expect("within its lease", "")
	now = now.Add(1)
	expect("past its lease", wire.UpstreamUnavailable)
	r.Acknowledged(bank, "first", 5)
	expect("after a heartbeat", "")

	check(register("second"))
	if acknowledged, _ := r.Progress(5); acknowledged != 0 {
		t.Error("a new boot was credited with what the old one acknowledged")
	}
	r.Acknowledged(bank, "third", 5)
	expect("between a restart and its registration", wire.UpstreamUnavailable)

	now = now.Add(forgetAfter)
	check(r.Sweep())
	expect("after a long silence", wire.NotFound)
	check(register("fourth"))
	expect("back again", "")
}
