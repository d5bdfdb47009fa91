package guard

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"irca/identity"
	"irca/identity/det"
	"irca/internal/policy"
	"irca/internal/wire"
	"irca/sidecar/ledger"
	"irca/sidecar/mcp"
	"irca/xds"
)

func TestMissedDenialsCutOnlyPassesWhoseDETHasExpired(t *testing.T) {
	rules, err := policy.Parse("policy.yaml", []byte("trust_domain: a.example\nnodes:\n  bank: {channels: [all]}\n"))
	if err != nil {
		t.Fatal(err)
	}
	node, _ := rules.Node("bank")
	tool := NewBareCapability("note")
	for _, test := range []struct {
		age         time.Duration
		missed, cut bool
	}{{time.Hour, true, true}, {time.Hour, false, false}, {0, true, false}} {
		issued := time.Unix(1000, 0)
		g := &Guard{Config: Config{Node: "bank", Identity: new(identity.Source), Now: func() time.Time { return issued.Add(test.age) }}}
		g.SetCatalogue(NewCatalogue(nil, []*Tool{tool}, nil))
		p := &Pass{guard: g, peer: &identity.Peer{Name: "agent"}, message: mcpMessage{new(mcp.Message)}, Claims: &det.Claims{
			IssuedAt: issued, ExpiresAt: issued.Add(det.Lifetime), Tenant: node.Grant.Tenant, Channels: node.Grant.Channels,
		}}
		p.tie(t.Context())
		g.open.add(p)
		g.Enforce(&xds.State{MissedDenials: test.missed, Node: xds.Node{Policy: node, Pins: map[string]string{tool.Name: tool.Digest}}})
		if cause := context.Cause(p.ctx); test.cut && !wire.IsRefusal(cause, wire.StaleState) || !test.cut && cause != nil {
			t.Errorf("%+v: got %v", test, cause)
		}
	}
}

func TestATaskMayBeOwnedWhileTheLedgerCannotBeRead(t *testing.T) {
	l, err := ledger.Open(ledger.Config{Path: filepath.Join(t.TempDir(), "ledger.db"), Boot: "boot"})
	if err != nil {
		t.Fatal(err)
	}
	p := &Pass{guard: &Guard{Config: Config{Ledger: l}}, peer: &identity.Peer{Name: "agent"}, Claims: new(det.Claims)}
	if owned, allowed := p.SeesTask("task"); owned || allowed {
		t.Errorf("an absent task: owned is %t, allowed %t", owned, allowed)
	}
	l.Close()
	if owned, allowed := p.SeesTask("task"); !owned || allowed {
		t.Errorf("a closed ledger: owned is %t, allowed %t", owned, allowed)
	}
}
