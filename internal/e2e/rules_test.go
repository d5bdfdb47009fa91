package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"irca/gateway"
	"irca/internal/audit"
	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/egress"
)

func TestRulesOnArguments(t *testing.T) {
	t.Parallel()
	d := startDesk(t, 1)
	agent, clerk := d.Enrol("agent"), d.Enrol("clerk")

	t.Run("when allows and denies under each binding and endpoint", func(t *testing.T) {
		for _, tool := range []string{"pay", "peek", "browse"} {
			for _, path := range egressPaths {
				d.agent.Send(path, callOn(path, tool, `{"amount":100}`)).MustBeOK(t)
				refusal := d.agent.Send(path, callOn(path, tool, `{"amount":101,"n":"much"}`)).MustBe(t, wire.PolicyDenied)
				auditWant(t, refusal.Message, map[bool]string{true: "pay at most 100", false: "amount"}[tool == "pay"])
			}
			d.agent.Call("bank/"+tool, `{"n":"much"}`).MustBe(t, wire.PolicyDenied)
		}
		wantEffects(t, 0, "much", d.server)
		if got := grantsOf(t, d.Mesh, "bank/pay"); got != 7 {
			t.Errorf("7 calls took %d DETs", got)
		}
		if refused := d.records(t, 1, audit.Refused, "pay")[0]; refused.Detail != "rule tools.pay.when" || refused.Revision == 0 {
			t.Errorf("got %+v, want the rule and the revision", refused)
		}
	})

	t.Run("when judges each round", func(t *testing.T) {
		d.agent.Send("/mcp/bank", meshtest.NewCall("ask", `{"amount":1}`)).MustBeOK(t)
		d.secondRound("ask", `{"amount":101}`).MustBe(t, wire.PolicyDenied)
		d.secondRound("ask", `{"amount":1}`).MustBeOK(t)
	})

	t.Run("amount and Amount", func(t *testing.T) {
		for _, tool := range []string{"pay", "browse", "show", "transfer"} {
			d.agent.Call("bank/"+tool, `{"amount":1,"Amount":1000000}`).MustBe(t, wire.Malformed)
		}
		ask := wire.AuthorizeRequest{Capability: "bank/show", Disclose: []string{"amount", "payee.iban"}, RestrictedParams: []byte(`{"amount":1}`)}
		mustStopAtIngress(t, d.server, agent, agent.Authorize(ask, meshtest.NewCall("show", `{"amount":1,"Amount":1000000}`)), wire.Malformed)
		wantEffects(t, 0, "1000000", d.server)
	})

	t.Run("a scoped DET serves one actor and purpose", func(t *testing.T) {
		for range 3 {
			d.callAs("teller", "mine", `{"owner":"teller"}`).MustBeOK(t)
			d.callAs("intern", "mine", `{"owner":"teller"}`).MustBe(t, wire.PolicyDenied)
		}
		if got := grantsOf(t, d.Mesh, "bank/mine"); got != 2 {
			t.Errorf("two actors took %d DETs", got)
		}
		d.agent.Call("bank/mine", `{"owner":"teller"}`).MustBe(t, wire.PolicyDenied)
		for _, path := range egressPaths {
			call := callOn(path, "mine", `{"owner":"teller"}`).With(egress.ActorHeader, "teller")
			d.agent.Send(path, call.With(egress.PurposeHeader, "work")).MustBeOK(t)
			d.agent.Send(path, call.With(egress.PurposeHeader, "fun")).MustBe(t, wire.PolicyDenied)
		}
		meshtest.MustRun(t, "call", "bank/mine", `{"owner":"owner"}`, "--actor", "owner", "--purpose", "by hand", "--egress", d.agent.Address)
		for event, count := range map[audit.Event]int{audit.Granted: 6, audit.Dispatched: 7} {
			if last := d.records(t, count, event, "mine")[count-1]; last.Actor != "owner" || last.Purpose != "by hand" {
				t.Errorf("got %+v, want the actor and the purpose", last)
			}
		}
		d.callAs("tel\u200bler", "mine", `{}`).MustBe(t, wire.Malformed)
		d.callAs(strings.Repeat("a", wire.MaxActor+1), "mine", `{}`).MustBe(t, wire.TooLarge)
	})

	t.Run("a confused deputy", func(t *testing.T) {
		// Naming a node as the actor lends none of its rights, and nor does holding its DET.
		asAgent := wire.AuthorizeRequest{Capability: "bank/lend", Actor: "agent"}
		mustStopAtIngress(t, d.server, clerk, clerk.Authorize(asAgent, meshtest.NewCall("lend", "{}")), wire.PolicyDenied)
		permit := agent.Permit("bank", "lend", "{}")
		mustStopAtIngress(t, d.server, clerk, permit, wire.WrongSubject)
		mustReachServer(t, d.server, agent, permit)

		// A deputy that serves two people does not give one the other's stored answer.
		call := meshtest.NewCall("lend", "{}").With(egress.IdempotencyHeader, "shared")
		d.agent.Send("/mcp/bank", call.With(egress.ActorHeader, "teller")).MustBeOK(t)
		d.agent.Send("/mcp/bank", call.With(egress.ActorHeader, "intern")).MustBe(t, wire.IdempotencyConflict)
	})

	t.Run("a channel crossing", func(t *testing.T) {
		auditor := d.Enrol("auditor")
		askForDET(agent, "bank/export", "audit").MustBe(t, wire.NotFound)
		agent.Ask(wire.PathFileCall, wire.Filing{Capability: "bank/export", Call: []byte(`{"method":"tools/call","params":{}}`)}).MustBe(t, wire.NotFound)
		permit := auditor.Permit("bank", "export", "{}")
		mustStopAtIngress(t, d.server, auditor, carrying(permit, meshtest.NewCall("lend", "{}")), wire.ParamsMismatch)
		mustStopAtIngress(t, d.server, agent, permit, wire.WrongSubject)
		mustReachServer(t, d.server, auditor, permit)
	})

	t.Run("rules that only record", func(t *testing.T) {
		d.agent.Call("bank/trial", `{"amount":1}`).MustBeOK(t)
		d.agent.Call("bank/trial", `{"amount":101,"note":"zqxprivate"}`).MustBeOK(t)
		var got []string
		for _, e := range d.records(t, 4, audit.WouldRefuse, "trial") {
			got = append(got, fmt.Sprint(e.Reason, " ", e.Detail))
		}
		slices.Sort(got)
		const approval = "approval_required rule tools.trial.approval"
		if want := []string{approval, "policy_denied rule tools.trial.when", "rate_limited rule tools.trial.rate"}; !slices.Equal(slices.Compact(got), want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})

	t.Run("the gateway sees what is disclosed and no more", func(t *testing.T) {
		const disclosed = `{"amount":9007199254740993,"payee.iban":"DE<89>"}`
		for _, path := range egressPaths {
			d.agent.Send(path, callOn(path, "show", `{"payee":{"name":"zqxprivate","iban":"DE\u003c89>"},"amount":9007199254740993.0,"note":"zqxprivate"}`)).MustBeOK(t)
		}
		d.agent.CallOnce("bank/show", "{}", "none").MustBeOK(t)
		auditWant(t, meshtest.MustRun(t, "outcome", "bank/show", "none", "--egress", d.agent.Address), "executed")
		for _, e := range slices.Concat(d.records(t, 4, audit.Dispatched, "show")[:3], d.records(t, 4, audit.Granted, "show")[1:4]) {
			if e.Disclosed != disclosed {
				t.Errorf("got %+v, want %s", e, disclosed)
			}
		}
		if strings.Contains(allBytesUnder(t, gateway.AuditDir(d.Data)), "zqxprivate") {
			t.Error("an argument that is not disclosed is in the logs")
		}
		d.agent.Call("bank/show", `{"amount":"`+strings.Repeat("9", wire.MaxDisclosed)+`"}`).MustBe(t, wire.TooLarge)

		for _, restricted := range []string{`{"amount":1}`, `{}`} {
			ask := wire.AuthorizeRequest{Capability: "bank/show", Disclose: []string{"amount", "payee.iban"}, RestrictedParams: []byte(restricted)}
			mustStopAtIngress(t, d.server, agent, agent.Authorize(ask, meshtest.NewCall("show", `{"amount":5000}`)), wire.ParamsMismatch)
		}
		lookup := wire.AuthorizeRequest{Capability: "bank/show", IdempotencyKey: "none", Lookup: true}
		mustStopAtIngress(t, d.server, agent, agent.Authorize(lookup, meshtest.NewCall("show", `{"amount":5000}`)), wire.ParamsMismatch)
	})

	d.agent.Call("bank/browse", `{"amount":50}`).MustBeOK(t)
	scoped := agent.Permit("bank", "browse", `{"amount":50}`)
	mustReachServer(t, d.server, agent, scoped)
	capped, undisclosed, unapproved := agent.Permit("bank", "pay", `{"amount":50}`), agent.Permit("bank", "ask", `{"amount":1}`), agent.Permit("bank", "lend", "{}")
	d.SetPolicy(strings.NewReplacer("<= 100,", "<= 10,", "<= 100}", "<= 10}", "ask: {", "ask: {disclose: [amount], ", "lend: {", "lend: {approval: true, ",
		"disclose: [amount, payee.iban]", "disclose: [note]").Replace(deskPolicy))
	agent.Present(agent.Permit("bank", "peek", `{"amount":1}`)).MustBeOK(t) // so the ingress has the new policy

	t.Run("a stale cache", func(t *testing.T) {
		mustStopAtIngress(t, d.server, agent, scoped, wire.PolicyDenied)
		d.agent.Call("bank/browse", `{"amount":50}`).MustBe(t, wire.PolicyDenied)
		d.agent.Call("bank/browse", `{"amount":10}`).MustBeOK(t)
		d.agent.Call("bank/show", `{"amount":1,"note":"new"}`).MustBeOK(t)
		if last := d.records(t, 5, audit.Dispatched, "show")[4]; last.Disclosed != `{"note":"new"}` {
			t.Errorf("got %+v, want what is disclosed now", last)
		}
	})

	t.Run("a policy tightened after minting", func(t *testing.T) {
		mustStopAtIngress(t, d.server, agent, capped, wire.PolicyDenied)
		mustStopAtIngress(t, d.server, agent, undisclosed, wire.PolicyDenied)
		mustStopAtIngress(t, d.server, agent, unapproved, wire.ApprovalRequired)
	})
}

func TestRates(t *testing.T) {
	t.Parallel()
	d := startDesk(t, 2)
	clerk := d.Enrol("clerk")

	t.Run("across replicas", func(t *testing.T) {
		var hoard []meshtest.Permit
		for i := range 6 {
			ask := wire.AuthorizeRequest{Capability: "bank/send", Instance: d.replicas[i%2].Instance()}
			hoard = append(hoard, clerk.Authorize(ask, meshtest.NewCall("send", `{"amount":1}`)))
		}
		for _, p := range hoard[:3] {
			mustReachServer(t, d.server, clerk, p)
		}
		for _, p := range hoard[3:] {
			mustStopAtIngress(t, d.server, clerk, p, wire.RateLimited)
		}
		askForDET(clerk, "bank/send").MustBe(t, wire.RateLimited)
	})

	t.Run("only calls that run count, and each caller's apart", func(t *testing.T) {
		d.callWhileDown(t, "send", `{"amount":1}`)
		for range 4 {
			d.agent.Call("bank/send", `{"amount":101}`).MustBe(t, wire.PolicyDenied)
			d.agent.CallOnce("bank/send", `{"amount":1,"n":"kept"}`, "first").MustBeOK(t)
		}
		auditWant(t, meshtest.MustRun(t, "outcome", "bank/send", "first", "--egress", d.agent.Address), "executed")
		d.agent.Call("bank/send", `{"amount":2}`).MustBeOK(t)
		d.agent.Call("bank/send", `{"amount":3}`).MustBeOK(t)
		for _, key := range []string{"", "fourth", "fourth"} {
			a := d.agent.CallOnce("bank/send", `{"amount":4}`, key)
			auditWant(t, a.MustBe(t, wire.RateLimited).Message, "3/h", "try again in")
			if wait := a.Structured().Get("error").Get("retry_after"); len(wait.Raw()) != len("3600") {
				t.Errorf("got %v, want a wait of about an hour", a)
			}
		}
		d.agent.CallOnce("bank/send", `{"amount":1,"n":"kept"}`, "first").MustBeOK(t)
		wantEffects(t, 1, "kept", d.server)
	})

	t.Run("a round that the server asked for is free, once", func(t *testing.T) {
		d.agent.Send("/mcp/bank", meshtest.NewCall("ask_once", "{}")).MustBeOK(t)
		d.agent.Send("/mcp/bank", meshtest.NewCall("ask_once", "{}")).MustBe(t, wire.RateLimited)
		d.secondRound("ask_once", "{}").MustBeOK(t)
		d.secondRound("ask_once", "{}").MustBe(t, wire.RateLimited)

		first := clerk.Permit("bank", "ask_scoped", "{}")
		second := carrying(first, meshtest.NewCall("ask_scoped", `{},"requestState":"asked"`))
		mustReachServer(t, d.server, clerk, first)
		mustReachServer(t, d.server, clerk, second)
		mustStopAtIngress(t, d.server, clerk, second, wire.RateLimited)
	})

	t.Run("scoped calls count at the ingress, under any DET", func(t *testing.T) {
		permit := func(actor string) meshtest.Permit {
			return clerk.Authorize(wire.AuthorizeRequest{Capability: "bank/list", Actor: actor, Instance: d.replicas[0].Instance()}, meshtest.NewCall("list", "{}"))
		}
		p := permit("")
		mustReachServer(t, d.server, clerk, p)
		mustReachServer(t, d.server, clerk, p)
		mustStopAtIngress(t, d.server, clerk, p, wire.RateLimited)
		mustStopAtIngress(t, d.server, clerk, permit("other"), wire.RateLimited)
	})
}
