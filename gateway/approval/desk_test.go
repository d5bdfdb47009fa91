package approval

import (
	"crypto/ed25519"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"irca/gateway/store"
	"irca/internal/audit"
	"irca/internal/wire"
)

type fixture struct {
	*Desk
	t       *testing.T
	elapsed atomic.Int64
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFixture(t *testing.T) *fixture {
	f, dir := &fixture{t: t}, t.TempDir()
	db, err := store.Open(filepath.Join(dir, store.FileName))
	must(t, err)
	log, err := audit.Open(audit.Config{Dir: audit.Dir(dir), Name: audit.GatewayName, Key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))})
	must(t, err)
	t.Cleanup(func() { log.Close(); db.Close() })
	f.Desk = &Desk{Store: db, Audit: log, Now: func() time.Time { return time.Unix(1_800_000_000, f.elapsed.Load()) }}
	return f
}

func payment(amount int, definition string) Call {
	return Call{
		Filing: wire.Filing{Capability: "bank/pay", Behalf: wire.Behalf{Actor: "Teller"}, Call: fmt.Appendf(nil, `{"method":"tools/call","params":{"name":"pay","arguments":{"amount":%d}}}`, amount)},
		Caller: "agent", SchemaDigest: definition, Disclose: []string{"amount"}, Offered: func(digest string) bool { return digest == definition },
	}
}

func (f *fixture) want(reason wire.Reason, err error) (id string) {
	f.t.Helper()
	if !wire.IsRefusal(err, reason) {
		f.t.Fatalf("got %v, want %s", err, reason)
	}
	return wire.AsRefusal(err, reason, "").ID
}

func (f *fixture) waits(call Call) (id string) {
	f.t.Helper()
	_, err := f.File(call)
	return f.want(wire.ApprovalRequired, err)
}

func (f *fixture) approve(id, operator string) error {
	_, err := f.Decide(Decision{ID: id, Operator: operator, Approve: true}, func(wire.Approval) error { return nil })
	return err
}

func spendOf(id string) wire.Spend {
	return wire.Spend{Caller: "agent", DecisionID: wire.NewID(), ApprovalID: id}
}

func TestADecisionNamesItsOperatorAndDropsTheArguments(t *testing.T) {
	f := newFixture(t)
	id := f.waits(payment(1, "a"))
	f.want(wire.ApprovalRequired, f.Spend("bank/pay", spendOf(id)))
	for _, self := range []string{"teller", "agent", ""} {
		f.want(wire.PolicyDenied, f.approve(id, self))
	}
	if _, err := f.Decide(Decision{ID: id, Operator: "risk", Approve: true}, func(wire.Approval) error { return os.ErrClosed }); err == nil {
		t.Fatal("a decision that is not on record stands")
	}
	_, err := f.Decide(Decision{ID: id, Operator: "risk", Reason: "\x00"}, func(wire.Approval) error { return nil })
	f.want(wire.Malformed, err)
	f.want(wire.Malformed, wire.Behalf{Purpose: "\x00"}.Check())
	must(t, f.approve(id, "risk"))
	f.want(wire.Replayed, f.approve(id, "other"))
	if a, err := f.Store.Approval(id, f.Now()); err != nil || a.Operator != "risk" || a.Call != nil || a.Disclosed != "" {
		t.Errorf("got %+v, %v", a, err)
	}
}

func TestRequestsAndApprovalsExpire(t *testing.T) {
	f := newFixture(t)
	late := f.waits(payment(1, "a"))
	f.elapsed.Add(int64(DefaultLifetime))
	f.want(wire.NotFound, f.approve(late, "risk"))
	id := f.waits(payment(1, "a"))
	must(t, f.approve(id, "risk"))
	f.elapsed.Add(int64(DefaultLifetime))
	f.want(wire.ApprovalRequired, f.Spend("bank/pay", spendOf(id)))
	must(t, f.Prune())
	if _, err := f.Store.Approval(id, time.Time{}); err == nil {
		t.Error("an expired approval is still stored")
	}
}

func TestAnApprovalIsForOneDefinitionAndOneRun(t *testing.T) {
	f := newFixture(t)
	old := f.waits(payment(1, "a"))
	must(t, f.approve(old, "risk"))
	id := f.waits(payment(1, "b"))
	f.want(wire.ApprovalRequired, f.Spend("bank/pay", spendOf(old)))
	must(t, f.approve(id, "risk"))
	f.want(wire.ApprovalRequired, f.Spend("other/pay", spendOf(id)))
	must(t, f.Spend("bank/pay", spendOf(id)))
	if restored, err := f.Store.RestoreApproval("bank/pay", spendOf(id)); restored || err != nil {
		t.Fatalf("another decision gave it back: %v", err)
	}
	_, err := f.File(payment(1, "b"))
	f.want(wire.Replayed, err)
	f.elapsed.Add(int64(twinWindow + time.Second))
	if f.waits(payment(1, "b")) == id {
		t.Error("the next identical call has the spent approval's id")
	}
}

func TestACallerHasOnlySoManyPendingCalls(t *testing.T) {
	f := newFixture(t)
	for amount := range store.MaxPendingCalls {
		f.waits(payment(amount, "a"))
	}
	extra := payment(-1, "a")
	_, err := f.File(extra)
	f.want(wire.RateLimited, err)
	must(t, f.approve(f.waits(payment(0, "a")), "risk"))
	f.waits(extra)
	extra.Caller = "clerk"
	f.waits(extra)
}

func TestAWebhookNeedsASafeAddressAndASecret(t *testing.T) {
	file := filepath.Join(t.TempDir(), "secret")
	good := secretPrefix + strings.Repeat("A", 32)
	for _, tt := range []struct{ address, secret, want string }{
		{"", good, "give both"},
		{"http://hooks.example/", good, "https"},
		{"https://hooks.example/", "whsec_AAAA", "24 to 64 bytes"},
		{"https://hooks.example/", "# the secret\n" + good, "nothing but"},
	} {
		must(t, os.WriteFile(file, []byte(tt.secret), 0o600))
		if _, err := NewWebhook(tt.address, file); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%+v: got %v", tt, err)
		}
	}
}
