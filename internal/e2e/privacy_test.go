package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/wire"
)

// allBytesUnder returns the content of every file in a directory tree.
func allBytesUnder(t *testing.T, dir string) string {
	t.Helper()
	var all []byte
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		all = append(all, data...)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return string(all)
}

func TestTheGatewaySeesNoArguments(t *testing.T) {
	t.Parallel()
	const marker = "zqxmarkerzqx" // one lower-case word, which search's analysis would leave as it is
	const arguments = `{"note":"` + marker + `","` + marker + `":1}`
	m, server := meshtest.Start(t, bankPolicy, "--log-level", "debug"), meshtest.NewServer(t, append(bankTools(), typedPayTool)...)
	ingress, egress, agent := m.Ingress("bank", "--upstream", server.URL, "--log-level", "debug"), m.Egress("agent", "--log-level", "debug"), m.Enrol("agent")

	for _, tool := range []string{"score", "rates", "note", "transfer"} {
		if a := egress.Call("bank/"+tool, arguments).MustBeOK(t); !strings.Contains(string(a.Body), marker) {
			t.Fatalf("got %v, want the marker echoed", a)
		}
	}
	egress.Send("/mcp/bank", meshtest.NewCall("note", arguments)).MustBeOK(t)
	egress.Send("/mcp/all", meshtest.NewCall("bank__note", arguments)).MustBeOK(t)
	egress.CallOnce("bank/note", arguments, "key").MustBeOK(t)
	egress.CallOnce("bank/note", `{"other":"`+marker+`"}`, "key").MustBe(t, wire.IdempotencyConflict)
	egress.Call("bank/export", arguments).MustBe(t, wire.NotFound)
	egress.Call("bank/pay", `{"amount":"`+marker+`"}`).MustBe(t, wire.InvalidArguments)
	egress.Call("bank/pay", `{"amount":1,"Region":"`+marker+`"}`).MustBe(t, wire.Malformed)

	p := agent.Permit("bank", "pay", `{"amount":1,"region":"`+marker+`"}`)
	for _, tt := range []struct {
		bend permitBend
		want wire.Reason
	}{
		{bendBody(marker, marker+"s"), wire.ParamsMismatch},
		{bendBody(`"amount"`, `"`+marker+`":1,"`+marker+`":2,"amount"`), wire.Malformed},
		{bendBody(`"`+marker+`"`, marker), wire.Malformed},
		{bendHeader("Mcp-Param-Region", marker+"s"), wire.Malformed},
	} {
		mustStopAtIngress(t, server, agent, tt.bend(p), tt.want)
	}
	mustReachServer(t, server, agent, p)
	mustStopAtIngress(t, server, agent, p, wire.Replayed)

	egress.Find("the credit score of " + marker).MustBeOK(t)
	egress.Find(marker).MustBeOK(t)
	egress.Find(strings.Repeat(marker+" ", wire.MaxIntent/len(marker))).MustBe(t, wire.TooLarge)
	agent.Ask(wire.PathDiscover, map[string]any{"intent": "score", "limit": marker}).MustBe(t, wire.Malformed)
	agent.Ask(wire.PathAuthorize, map[string]any{"capability": "bank/score", marker: marker}).MustBe(t, wire.Malformed)

	egress.Stop()
	ingress.Stop()
	m.Gateway.Stop()
	for name, place := range map[string]struct{ content, control string }{
		"the gateway's data":      {allBytesUnder(t, m.Data), p.DecisionID},
		"the gateway's output":    {m.Gateway.Log(), meshtest.GatewayReady},
		"the ingress's audit log": {allBytesUnder(t, filepath.Join(ingress.Data, "audit")), string(wire.InvalidArguments)},
		"the ingress's output":    {ingress.Log(), meshtest.SidecarReady},
		"the egress's data":       {allBytesUnder(t, egress.Data), "CERTIFICATE"},
		"the egress's output":     {egress.Log(), meshtest.SidecarReady},
	} {
		if !strings.Contains(place.content, place.control) {
			t.Errorf("%s lacks %q, so a search of it proves nothing", name, place.control)
		}
		if at := strings.Index(place.content, marker); at >= 0 {
			t.Errorf("%s has the marker: %q", name, place.content[max(0, at-200):at+len(marker)])
		}
	}
}
