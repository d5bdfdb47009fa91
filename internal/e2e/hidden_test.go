package e2e

import (
	"crypto/tls"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/mcp"
	"irca/xds"
)

const (
	plainViewPolicy = `
trust_domain: bank.example
nodes:
  agent: {channels: [finance]}
  desk: {channels: [finance]}
  bank:
    channels: [finance]
    updates: auto
    tools:
      "*": {effect: read}
`
	hiddenPartOfPolicy = `      export*: {channels: [audit]}
      payroll: {roles: [hr]}
  auditor: {channels: [audit, finance], roles: [hr]}
  vault: {channels: [audit], roles: [hr]}
  rival: {tenant: other, channels: [finance]}
`
)

// hiddenCapabilities are kept from agent by a tool's channel, a role, a pin, a node's channel and a tenant.
var hiddenCapabilities = []wire.Capability{
	{Node: "bank", Name: "export0"}, {Node: "bank", Name: "payroll"}, {Node: "desk", Name: "added"}, {Node: "vault", Name: "export0"}, {Node: "rival", Name: "score"},
}

func TestHiddenMeansAbsent(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, plainViewPolicy)
	bankHas := []string{meshtest.Tool("score", "Fetch the credit score of a customer"), meshtest.Tool("rates", "Search interest rates for a customer")}
	deskHas := []string{meshtest.Tool("history", "Show the credit history of a customer")}
	bankServer, deskServer := meshtest.NewServer(t, bankHas...), meshtest.NewServer(t, deskHas...)
	m.Ingress("bank", "--upstream", bankServer.URL, "--refresh", "100ms")
	m.Ingress("desk", "--upstream", deskServer.URL, "--refresh", "100ms")
	o := outsider{t: t, mesh: m, client: m.Enrol("agent"), egress: m.Egress("agent"), server: m.Enrol("desk")}

	whileAbsent := o.everyAnswer()
	for question, want := range map[string]string{
		"/discover credit score of a customer": `"capability":"bank/score"`, "/mcp/all tools/list": "desk__history",
		"/mcp/bank tools/list": `"rates"`, "ingress tools/list": `"rates"`, "xDS of desk, *": `"history":"sha256:`,
		"/authorize vault/export0": "not_found", "/mcp/vault initialize": "not_found", "/mcp/all bank/payroll": "not_found",
	} {
		if !strings.Contains(whileAbsent[question], want) {
			t.Fatalf("%s: got %s, want %s in it", question, whileAbsent[question], want)
		}
	}
	mustAnswerAlike := func(when string) {
		now := o.everyAnswer()
		for _, question := range slices.Sorted(maps.Keys(now)) {
			if now[question] != whileAbsent[question] {
				t.Errorf("%s\nwhile absent: %s\n%s: %s", question, whileAbsent[question], when, now[question])
			}
		}
	}

	// These would change every statistic of a ranking that counted them.
	var hundred []string
	for i := range 100 {
		hundred = append(hundred, meshtest.Tool(fmt.Sprint("export", i), "Export the credit score of a customer"+strings.Repeat(" to a file", i%7)))
	}
	m.SetPolicy(plainViewPolicy + hiddenPartOfPolicy)
	bankServer.SetTools(slices.Concat(hundred, bankHas, []string{meshtest.Tool("payroll", "Run the payroll")})...)
	deskServer.SetTools(append(deskHas, meshtest.Tool("added", "Fetch the credit score of a customer"))...)
	m.Ingress("vault", "--upstream", meshtest.NewServer(t, hundred...).URL)
	rival := m.Ingress("rival", "--upstream", meshtest.NewServer(t, bankHas...).URL)
	auditor := m.Enrol("auditor")
	meshtest.Eventually(t, "the hidden tools exist", func() bool {
		return len(catalogueOf(t, auditor)) == 204 && offerInStatus(m, "desk", "added").State == "held" && offerInStatus(m, "rival", "score").State == "available"
	})
	mustAnswerAlike("while hidden")

	rival.Stop()
	mustAnswerAlike("while hidden and down")

	m.SetPolicy(strings.Replace(plainViewPolicy+hiddenPartOfPolicy, "  vault: {channels: [audit], roles: [hr]}\n", "", 1))
	mustAnswerAlike("after a hidden node left the policy")

	if len(bankServer.Calls())+len(deskServer.Calls()) > 0 {
		t.Error("a call reached a server")
	}
}

func offerInStatus(m *meshtest.Mesh, node, tool string) (found wire.CapabilityStatus) {
	for _, n := range m.Status().Nodes {
		for _, c := range n.Capabilities {
			if n.Name == node && c.Name == tool {
				found = c
			}
		}
	}
	return found
}

// An outsider tries every route to learn of hiddenCapabilities.
type outsider struct {
	t              *testing.T
	mesh           *meshtest.Mesh
	client, server *meshtest.Client // the second is of a node that serves, and so is told more
	egress         *meshtest.Sidecar
}

var refusalID = regexp.MustCompile(`\b[0-9a-f]{32}\b`)

// everyAnswer returns status, headers and body by question, without the date and refusals' ids.
func (o outsider) everyAnswer() map[string]string {
	answers := map[string]string{}
	note := func(question string, a meshtest.Answer) {
		if a.Err != nil {
			o.t.Fatalf("%s: %v", question, a)
		}
		a.Header.Del("Date")
		answers[question] = fmt.Sprint(a.Status, a.Header, refusalID.ReplaceAllString(string(a.Body), "ID"))
	}
	for _, intent := range []string{"credit score of a customer", "export to a file", "run the payroll", "interest rates"} {
		note("/discover "+intent, o.client.Ask(wire.PathDiscover, wire.DiscoverRequest{Intent: intent, Limit: wire.MaxMatches}))
		note("/mcp find_tools "+intent, o.egress.Find(intent))
	}
	note("/catalogue", o.client.Ask(wire.PathCatalogue, wire.CatalogueRequest{}))
	note("/catalogue claiming audit", o.client.Ask(wire.PathCatalogue, wire.CatalogueRequest{Channels: []string{"audit", "finance"}}))

	list := meshtest.NewRequest(mcp.MethodListTools, "")
	note("/mcp/all tools/list", o.egress.Send("/mcp/all", list))
	session := bankSession(o.client, list)
	note("ingress tools/list", o.client.Present(session))

	for _, c := range hiddenCapabilities {
		call := meshtest.NewCall(c.Name, "{}")
		note("/authorize "+c.String(), askForDET(o.client, c.String()))
		note("/authorize without a digest "+c.String(), o.client.Ask(wire.PathAuthorize, wire.AuthorizeRequest{Capability: c.String()}))
		note("/authorize a lookup "+c.String(), o.client.Ask(wire.PathAuthorize, wire.AuthorizeRequest{Capability: c.String(), IdempotencyKey: "k", Lookup: true}))
		note("/mcp "+c.String(), o.egress.Call(c.String(), "{}"))
		note("/mcp/all "+c.String(), o.egress.Send("/mcp/all", meshtest.NewCall(c.Node+"__"+c.Name, "{}")))
		note("/mcp/"+c.String(), o.egress.Send("/mcp/"+c.Node, call))
		for _, r := range []meshtest.Request{list, meshtest.NewRequest("prompts/list", ""), meshtest.NewRequest(mcp.MethodDiscover, "")} {
			note("/mcp/"+c.Node+" "+r.Header.Get(mcp.MethodHeader), o.egress.Send("/mcp/"+c.Node, r))
		}
		note("/mcp/"+c.Node+" initialize", o.egress.Send("/mcp/"+c.Node, meshtest.Request{
			Header: map[string][]string{"Content-Type": {mcp.JSON}, "Accept": list.Header["Accept"]},
			Body:   `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"` + mcp.Legacy + `","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`,
		}))
		if c.Node != "bank" {
			continue
		}
		note("ingress with no DET "+c.Name, o.client.Present(meshtest.Permit{Request: call, Authorization: session.Authorization}))
		note("ingress with a session's DET "+c.Name, o.client.Present(carrying(session, call)))
		note("ingress with another tool's DET "+c.Name, o.client.Present(carrying(o.client.Permit("bank", "score", "{}"), call)))
	}
	for _, node := range []string{"vault", "rival"} {
		note("/authorize "+node, o.client.Ask(wire.PathAuthorize, wire.AuthorizeRequest{Node: node}))
	}

	probes := []string{"vault", "node/vault", "vault/export0", "denial/node//vault", "denial/tenant/vault/default"}
	for node, c := range map[string]*meshtest.Client{"agent": o.client, "desk": o.server} {
		for name, request := range map[string]*discovery.DeltaDiscoveryRequest{
			"*":               {TypeUrl: xds.TypeURL, ResourceNamesSubscribe: []string{"*"}},
			"by name":         {TypeUrl: xds.TypeURL, ResourceNamesSubscribe: probes},
			"as another node": {TypeUrl: xds.TypeURL, Node: &core.Node{Id: "spiffe://bank.example/node/vault", Cluster: "vault"}},
			"resuming":        {TypeUrl: xds.TypeURL, InitialResourceVersions: map[string]string{probes[3]: "1", probes[4]: "1"}},
			"another type":    {TypeUrl: "type.googleapis.com/envoy.config.cluster.v3.Cluster", ResourceNamesSubscribe: probes},
		} {
			answers["xDS of "+node+", "+name] = firstADSResponse(o.t, o.mesh, c.TLS(), request)
		}
		for _, name := range []string{"by name", "as another node"} {
			if got, want := answers["xDS of "+node+", "+name], answers["xDS of "+node+", *"]; got != want {
				o.t.Errorf("asking %s, %s gets %s, want %s", name, node, got, want)
			}
		}
	}
	return answers
}

// firstADSResponse describes how a delta stream starts. It leaves out the
// heartbeat's content, whose revision counts every edit of the policy.
func firstADSResponse(t *testing.T, m *meshtest.Mesh, config *tls.Config, request *discovery.DeltaDiscoveryRequest) string {
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+m.Address, grpc.WithTransportCredentials(credentials.NewTLS(config)), grpc.WithNoProxy())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	stream, err := discovery.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(t.Context())
	if err != nil {
		return err.Error()
	}
	_ = stream.Send(request) // if it failed, Recv says why
	resp, err := stream.Recv()
	if err != nil {
		return err.Error()
	}
	var text strings.Builder
	fmt.Fprintln(&text, "removed", resp.GetRemovedResources())
	for _, r := range resp.GetResources() {
		if text.WriteString(r.GetName()); r.GetName() != xds.HeartbeatName {
			fmt.Fprintln(&text, "", r.GetVersion(), string(r.GetResource().GetValue()))
		}
	}
	// Waiting for the end keeps the next stream within the instance's limit.
	for err = stream.CloseSend(); err == nil; {
		_, err = stream.Recv()
	}
	return text.String()
}
