package e2e

import (
	"slices"
	"strings"
	"testing"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/go-json-experiment/json"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/mcp"
	"irca/xds"
)

// followADS subscribes as a new instance of node. The function that it returns reads up
// to a revision, and names what was sent or removed on the way, other than heartbeats.
func followADS(t *testing.T, m *meshtest.Mesh, node string) func(revision uint64) []string {
	conn, err := grpc.NewClient("passthrough:///"+m.Address, grpc.WithTransportCredentials(credentials.NewTLS(m.Enrol(node).TLS())), grpc.WithNoProxy())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	stream, err := discovery.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	request := &discovery.DeltaDiscoveryRequest{TypeUrl: xds.TypeURL, ResourceNamesSubscribe: []string{"*"}}
	return func(revision uint64) (names []string) {
		for beat := (xds.Heartbeat{}); beat.Revision < revision; {
			_ = stream.Send(request) // if it failed, Recv says why
			resp, err := stream.Recv()
			if err != nil {
				t.Fatal(err)
			}
			request = &discovery.DeltaDiscoveryRequest{TypeUrl: xds.TypeURL, ResponseNonce: resp.GetNonce()}
			names = append(names, resp.GetRemovedResources()...)
			for _, r := range resp.GetResources() {
				if r.GetName() != xds.HeartbeatName {
					names = append(names, r.GetName())
				} else if err := json.Unmarshal(r.GetResource().GetValue(), &beat); err != nil {
					t.Fatal(err)
				}
			}
		}
		return names
	}
}

func TestAReloadReachesOnlyTheSidecarsThatItConcerns(t *testing.T) {
	t.Parallel()
	text := `trust_domain: bank.example
channels: {lab: {min_trust: unverified}}
operators: {auditor: {rights: [view]}}
nodes:
  agent: {channels: [finance], roles: [lender]}
  bank: {channels: [finance], tools: {score: {when: args.n < 5 && "lender" in caller.roles}}}
  lab-*: {channels: [lab], tools: {run: {rate: 1/s}}}
`
	m := meshtest.Start(t, text)
	m.Ingress("bank", "--upstream", meshtest.NewServer(t, meshtest.Tool("score", "Fetch a score")).URL)
	streams := map[string]func(uint64) []string{}
	for _, node := range []string{"agent", "bank", "lab-1", "lab-2"} {
		streams[node] = followADS(t, m, node)
		streams[node](m.Status().Revision)
	}
	for _, edit := range []struct {
		old, new string
		sent     []string
	}{
		{"args.n < 5", "args.n < 6", []string{"bank node"}},
		{"1/s", "2/s", []string{"lab-1 node", "lab-2 node"}},
		{"nodes:\n", "nodes:\n  moves-each-line: {channels: [finance]}\n", nil},
		{"[view]", "[view, revoke]", nil},
		{"min_trust: unverified", "min_trust: verified", []string{"lab-1 node", "lab-2 node"}},
		{"roles: [lender]", "roles: []", []string{"agent node", "bank denial/role/agent/lender"}},
		{"roles: []", "min_trust: internal", []string{"agent node", "bank denial/trust/agent/unverified"}},
	} {
		text = strings.Replace(text, edit.old, edit.new, 1)
		m.SetPolicy(text)
		var sent []string
		revision := m.Status().Revision
		for node, until := range streams {
			for _, name := range until(revision) {
				sent = append(sent, node+" "+name)
			}
		}
		if slices.Sort(sent); !slices.Equal(sent, edit.sent) {
			t.Errorf("changing %q to %q sent %q, want %q", edit.old, edit.new, sent, edit.sent)
		}
	}
}

func TestTrustTightenedAfterMinting(t *testing.T) {
	t.Parallel()
	const loose = `trust_domain: bank.example
channels: {finance: {min_trust: community}}
nodes:
  witness: {channels: [audit]}
  agent: {channels: [finance], min_trust: verified}
  bank: {channels: [finance, audit], trust: verified, tools: {rates: {effect: read, binding: scoped}}}
`
	m, server := meshtest.Start(t, loose), meshtest.NewServer(t, bankTools()...)
	m.Ingress("bank", "--upstream", server.URL)
	witness, agent := m.Enrol("witness"), m.Enrol("agent")
	// A call under the new revision returns only once the ingress has it.
	enforce := func(text string) {
		m.SetPolicy(text)
		mustReachServer(t, server, witness, witness.Permit("bank", "score", "{}"))
	}
	demanding := strings.Replace(loose, "min_trust: verified", "min_trust: internal", 1)
	for name, edits := range map[string][]string{
		"the caller demands more":              {demanding},
		"the channel demands more":             {strings.Replace(loose, "community", "internal", 1)},
		"the node is demoted":                  {strings.Replace(loose, " trust: verified", " trust: community", 1)},
		"the caller comes back demanding more": {strings.Replace(loose, "agent:", "other:", 1), demanding},
	} {
		held := []meshtest.Permit{agent.Permit("bank", "score", "{}"), agent.Permit("bank", "rates", "{}"), bankSession(agent, meshtest.NewRequest(mcp.MethodListTools, ""))}
		for _, text := range edits {
			enforce(text)
		}
		t.Run(name, func(t *testing.T) {
			mustSeeExactly(t, agent)
			for _, p := range held {
				mustStopAtIngress(t, server, agent, p, wire.PolicyDenied)
			}
		})
		enforce(loose) // it was the policy alone that refused them
		for _, p := range held {
			agent.Present(p).MustBeOK(t)
		}
	}
}
