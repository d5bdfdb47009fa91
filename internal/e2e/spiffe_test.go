package e2e

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"irca/identity"
	"irca/identity/platform"
	"irca/internal/meshtest"
	"irca/internal/wire"
)

const spiffePolicy = `
trust_domain: bank.example
nodes:
  bank:
    channels: [finance]
    spiffe_ids: spiffe://corp.example/bank
    tools: {score: {effect: read}}
  agent:
    channels: [finance]
    spiffe_ids: spiffe://corp.example/agent
operators:
  auditor: {rights: [view]}
`

func TestSPIFFE(t *testing.T) {
	t.Parallel()
	const gatewayID, bankID, agentID = "spiffe://corp.example/gateway", "spiffe://corp.example/bank", "spiffe://corp.example/agent"
	var issuer svidIssuer = newOwnIssuer(t)
	if *spireDir != "" {
		issuer = startSPIRE(t)
	}
	gatewaySocket, bankSocket, agentSocket := issuer.register(gatewayID), issuer.register(bankID), issuer.register(agentID)
	m := meshtest.Start(t, spiffePolicy, "--spiffe-socket", gatewaySocket, "--svid-ttl", "6s")
	pin, err := identity.ParsePin(m.Operate("gateway-pin"))
	if err != nil {
		t.Fatal(err)
	}
	launch := func(node, socket, listenFlag string, flags ...string) *meshtest.Sidecar {
		s := &meshtest.Sidecar{Node: node, Data: t.TempDir(), Address: meshtest.FreeAddress(t)}
		s.Process = meshtest.Spawn(t, append([]string{meshtest.Binary(), "sidecar", "--node", node, "--gateway", "https://" + m.Address,
			"--data", s.Data, "--spiffe-socket", socket, listenFlag, s.Address}, flags...)...)
		return s
	}
	api := func(socket string) *platform.WorkloadAPI {
		api, err := platform.NewWorkloadAPI(socket)
		if err != nil {
			t.Fatal(err)
		}
		return api
	}
	enrol := func(dir, node string, attested identity.Attested) error {
		e, err := identity.NewEnroller(identity.EnrolConfig{Dir: dir, Node: node, Gateway: m.Address, Attested: attested, Now: time.Now})
		if err != nil {
			t.Fatal(err)
		}
		return e.Enrol(t.Context())
	}
	server := meshtest.NewServer(t, meshtest.Tool("score", "A credit score"))
	bank := launch("bank", bankSocket, "--listen", "--gateway-id", gatewayID, "--upstream", server.URL)
	agent := launch("agent", agentSocket, "--egress", "--gateway-id", gatewayID)
	twin := launch("agent", "unix://"+agentSocket, "--egress", "--gateway-pin", pin.String())
	for _, s := range []*meshtest.Sidecar{bank, agent, twin} {
		s.WaitLog(meshtest.SidecarReady)
	}
	agent.Call("bank/score", "{}").MustBeOK(t)
	twin.Call("bank/score", "{}").MustBeOK(t)

	t.Run("only a mapped ID with its own key enrols", func(t *testing.T) {
		own := api(agentSocket).Attest
		for name, c := range map[string]struct {
			node, want string
			attest     func(context.Context, identity.Pin, string) (*wire.Attestation, error)
		}{
			"another node's":   {"bank", "does not let", own},
			"an operator's":    {"operator/auditor", "does not let", own},
			"an unmapped ID":   {"agent", "does not let", api(gatewaySocket).Attest},
			"another issuer's": {"agent", "rejected", api(newOwnIssuer(t).register(agentID)).Attest},
			"another key's": {"agent", "rejected", func(ctx context.Context, mesh identity.Pin, _ string) (*wire.Attestation, error) {
				return own(ctx, mesh, agent.Instance())
			}},
			"another mesh's": {"agent", "rejected", func(ctx context.Context, _ identity.Pin, instance string) (*wire.Attestation, error) {
				return own(ctx, identity.Pin{1}, instance)
			}},
			"another platform's": {"agent", "--kubernetes-api", func(context.Context, identity.Pin, string) (*wire.Attestation, error) {
				return &wire.Attestation{Platform: platform.Kubernetes, Token: "token"}, nil
			}},
		} {
			if err := enrol(t.TempDir(), c.node, identity.Attested{Pin: pin, Attest: c.attest}); !wire.IsRefusal(err, wire.PolicyDenied) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: got %v", name, err)
			}
		}
	})

	t.Run("a key alone does not renew", func(t *testing.T) {
		dir := t.TempDir()
		if err := enrol(dir, "agent", identity.Attested{Pin: pin, Attest: api(agentSocket).Attest}); err != nil {
			t.Fatal(err)
		}
		if err := enrol(dir, "agent", identity.Attested{}); !wire.IsRefusal(err, wire.PolicyDenied) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("a sidecar trusts only the gateway that it was told of", func(t *testing.T) {
		s := launch("agent", agentSocket, "--egress", "--gateway-id", bankID)
		if s.Wait() != 1 || !strings.Contains(s.Log(), "it is "+gatewayID) {
			t.Errorf("got %s", s.Log())
		}
		voucher, err := api(gatewaySocket).Voucher(t.Context(), pin)
		if err != nil {
			t.Fatal(err)
		}
		check := api(agentSocket).VouchersOf(spiffeid.RequireFromString(gatewayID))
		if check(t.Context(), voucher.Token, pin) != nil || check(t.Context(), voucher.Token, identity.Pin{1}) == nil {
			t.Error("a voucher must pass for its own root, and for no other")
		}
	})

	t.Run("one of two instances with one ID is revoked", func(t *testing.T) {
		m.Operate("revoke", "instance", twin.Instance())
		if answer := twin.Call("bank/score", "{}"); answer.OK() {
			t.Error("the revoked instance made a call")
		}
		agent.Call("bank/score", "{}").MustBeOK(t)
		twin.Kill()
		if twin.Start(); twin.Wait() != 1 || !strings.Contains(twin.Log(), "refused to enrol") {
			t.Errorf("got %s", twin.Log())
		}
	})

	t.Run("the issuer's keys rotate with no restart", func(t *testing.T) {
		issuer.rotate()
		for range 2 { // the first renewal may have been under way
			before, _ := os.ReadFile(filepath.Join(agent.Data, identity.SVIDFile))
			meshtest.Eventually(t, "the agent renews", func() bool {
				after, _ := os.ReadFile(filepath.Join(agent.Data, identity.SVIDFile))
				return !slices.Equal(before, after)
			})
		}
		meshtest.Eventually(t, "a call works", func() bool { return agent.Call("bank/score", "{}").OK() })
	})

	t.Run("an instance ends with its ID, is forgotten, and comes back with it", func(t *testing.T) {
		undo := issuer.unregister(bankID)
		meshtest.Eventually(t, "calls fail", func() bool {
			time.Sleep(250 * time.Millisecond) // spares the CPU
			return !agent.Call("bank/score", "{}").OK()
		})
		listed := func(s *meshtest.Sidecar) bool {
			return slices.ContainsFunc(m.Status().Nodes, func(n wire.NodeStatus) bool {
				return slices.ContainsFunc(n.Instances, func(i wire.InstanceStatus) bool { return i.ID == s.Instance() })
			})
		}
		meshtest.Eventually(t, "the instance is forgotten", func() bool {
			time.Sleep(250 * time.Millisecond)
			return !listed(bank)
		})
		if !listed(agent) || !listed(twin) {
			t.Error("a live or a revoked instance was forgotten too")
		}
		if out := m.Operate("audit", "verify"); !strings.Contains(out, bank.Instance()) {
			t.Errorf("its log is no longer checked: %s", out)
		}
		undo()
		meshtest.Eventually(t, "calls work again", func() bool {
			time.Sleep(250 * time.Millisecond)
			return agent.Call("bank/score", "{}").OK()
		})
	})
}
