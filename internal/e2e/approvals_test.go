package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"irca/gateway"
	"irca/identity/det"
	"irca/internal/audit"
	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/egress"
	"irca/sidecar/mcp"
)

// An approvedCall is a call that a client with no egress has filed and had approved.
type approvedCall struct {
	client          *meshtest.Client
	tool, arguments string
	wire.Approved
}

func canonicalCall(tool, arguments string) []byte {
	return fmt.Appendf(nil, `{"method":"tools/call","params":{"arguments":%s,"name":%q}}`, arguments, tool)
}

// fileByHand takes arguments in canonical form.
func (d *desk) fileByHand(t *testing.T, c *meshtest.Client, tool, arguments string) approvedCall {
	t.Helper()
	filing := wire.Filing{Capability: "bank/" + tool, Call: canonicalCall(tool, arguments)}
	d.approve(t, c.Ask(wire.PathFileCall, filing))
	answer := c.Ask(wire.PathFileCall, filing).Message
	return approvedCall{c, tool, arguments, wire.Approved{ID: answer.Get("approval_id").Text(), Salt: answer.Get("salt").Text()}}
}

func (a approvedCall) request() wire.AuthorizeRequest {
	salt, _ := det.ParseSalt(a.Salt)
	return wire.AuthorizeRequest{Capability: "bank/" + a.tool, ApprovalID: a.ID, ParamsDigest: det.Digest(salt, canonicalCall(a.tool, a.arguments))}
}

func (a approvedCall) permit(t *testing.T, instance, key string) (p meshtest.Permit) {
	t.Helper()
	ask := a.request()
	ask.Instance, ask.IdempotencyKey = instance, key
	answer := a.client.Ask(wire.PathAuthorize, ask)
	if p.DET, p.Target.Address = answer.Message.Get("det").Text(), answer.Message.Get("target").Get("address").Text(); p.DET == "" {
		t.Fatalf("got %v, want a DET", answer)
	}
	p.Request = meshtest.NewCall(a.tool, a.arguments).With(det.Header, p.DET).With(det.SaltHeader, a.Salt)
	return p
}

func TestApprovals(t *testing.T) {
	t.Parallel()
	d := startDesk(t, 2)
	twin, client := d.Egress("agent"), d.Enrol("agent")

	t.Run("the rule decides from the arguments", func(t *testing.T) {
		d.agent.Call("bank/transfer", `{"amount":1000,"to":"small"}`).MustBeOK(t)
		d.agent.Call("bank/transfer", `{"amount":10001,"to":"huge"}`).MustBe(t, wire.PolicyDenied)
		if waiting := d.waiting(""); len(waiting) > 0 {
			t.Errorf("got %v, want nothing filed", waiting)
		}
	})

	for i, path := range egressPaths {
		t.Run("the repeat runs once through "+path, func(t *testing.T) {
			payee := fmt.Sprint("zqxpayee", i)
			attempt := 0
			call := func(from *meshtest.Sidecar) meshtest.Answer {
				attempt++
				r := callOn(path, "transfer", `{"to":"`+payee+`", "amount":5000}`).With(egress.ActorHeader, "teller")
				r.Body = strings.NewReplacer(`"id":1`, fmt.Sprint(`"id":`, attempt), `"_meta":{`, fmt.Sprintf(`"_meta":{"client/toolUseId":%d,"progressToken":%[1]d,`, attempt)).Replace(r.Body)
				return from.Send(path, r)
			}
			first := call(d.agent).MustBe(t, wire.ApprovalRequired)
			auditWant(t, first.Message, "has not run", "repeat exactly the same call")
			second := call(twin)
			waiting := d.waiting(payee)
			if want := canonicalCall("transfer", `{"amount":5000,"to":"`+payee+`"}`); len(waiting) != 1 || string(waiting[0].Call) != string(want) || waiting[0].ID != first.ID || waiting[0].Actor != "teller" {
				t.Fatalf("got %+v, want %s once", waiting, want)
			}
			wantEffects(t, 0, payee, d.server)
			id := d.approve(t, second)
			call(twin).MustBeOK(t)
			call(d.agent).MustBe(t, wire.Replayed)
			wantEffects(t, 1, payee, d.server)
			if ran := d.records(t, i+2, audit.Dispatched, "transfer")[i+1]; ran.ApprovalID != id || ran.Actor != "teller" || len(d.waiting(payee)) > 0 {
				t.Errorf("got %+v, want the approval %s", ran, id)
			}
		})
	}

	t.Run("an unmodified client of the legacy era", func(t *testing.T) {
		agent := connectSDK(t, httpDoor(d.agent), "/mcp/all", mcp.Legacy)
		_, err := agent.text(t.Context(), agent.params("bank/grant", `{"to":"legacy"}`))
		auditWant(t, fmt.Sprint(err), "repeat exactly the same call")
		d.Operate("approve", d.waiting("legacy")[0].ID)
		agent.mustCall(t, "bank/grant", `{"to":"legacy"}`)
	})

	t.Run("racing repeats run once", func(t *testing.T) {
		for _, tt := range []struct{ tool, key string }{{"grant", ""}, {"grant", "raced"}, {"reveal", ""}} {
			arguments := `{"to":"race ` + tt.tool + tt.key + `"}`
			d.approve(t, d.agent.CallOnce("bank/"+tt.tool, arguments, tt.key))
			var racers sync.WaitGroup
			for i := range 8 {
				racers.Go(func() {
					if a := []*meshtest.Sidecar{d.agent, twin}[i%2].CallOnce("bank/"+tt.tool, arguments, tt.key); !a.OK() && (tt.key != "" || !a.Is(wire.Replayed)) {
						t.Errorf("got %v", a)
					}
				})
			}
			racers.Wait()
			wantEffects(t, 1, arguments, d.server)
		}
		if waiting := d.waiting("race"); len(waiting) > 0 {
			t.Errorf("the losers filed %v", waiting)
		}
	})

	t.Run("an approval reused", func(t *testing.T) {
		call := d.fileByHand(t, client, "grant", `{"to":"reuse"}`)
		first, second := call.permit(t, d.replicas[0].Instance(), ""), call.permit(t, d.replicas[1].Instance(), "")
		mustReachServer(t, d.server, client, first)
		mustStopAtIngress(t, d.server, client, second, wire.Replayed)
		client.Ask(wire.PathAuthorize, call.request()).MustBe(t, wire.Replayed)

		// Only the bank is believed that the call did not run.
		decision := claimsIn(t, first)["decision_id"].(string)
		client.Ask(wire.PathRefund, wire.Refund{Spend: wire.Spend{Caller: "agent", Name: "grant", DecisionID: decision, ApprovalID: call.ID}})
		mustStopAtIngress(t, d.server, client, call.permit(t, "", "another key"), wire.Replayed)
	})

	t.Run("an approval turned to another payee", func(t *testing.T) {
		call := d.fileByHand(t, client, "reveal", `{"to":"friend"}`)
		turned, otherTool, otherActor := call, call, call.request()
		turned.arguments, otherTool.tool, otherActor.Actor = `{"to":"thief"}`, "grant", "intern"
		for _, ask := range []wire.AuthorizeRequest{turned.request(), otherTool.request(), otherActor} {
			client.Ask(wire.PathAuthorize, ask).MustBe(t, wire.ParamsMismatch)
		}
		d.Enrol("clerk").Ask(wire.PathAuthorize, call.request()).MustBe(t, wire.ApprovalRequired)
		permit := call.permit(t, "", "")
		mustStopAtIngress(t, d.server, client, bendBody("friend", "thief")(permit), wire.ParamsMismatch)
		d.agent.Call("bank/reveal", turned.arguments).MustBe(t, wire.ApprovalRequired)
		d.callAs("intern", "reveal", call.arguments).MustBe(t, wire.ApprovalRequired)
		mustReachServer(t, d.server, client, permit)
	})

	t.Run("each round is approved by itself", func(t *testing.T) {
		first := meshtest.NewCall("ask_leave", "{}")
		d.approve(t, d.agent.Send("/mcp/bank", first))
		d.agent.Send("/mcp/bank", first).MustBeOK(t)
		d.approve(t, d.secondRound("ask_leave", "{}"))
		d.secondRound("ask_leave", "{}").MustBeOK(t)
	})

	t.Run("a rejection reaches the agent", func(t *testing.T) {
		id := d.agent.Call("bank/grant", `{"to":"stranger"}`).MustBe(t, wire.ApprovalRequired).ID
		d.Operate("reject", id, "--reason", "the payee is unknown")
		auditWant(t, twin.Call("bank/grant", `{"to":"stranger"}`).MustBe(t, wire.PolicyDenied).Message, "rejected", "the payee is unknown")
		wantEffects(t, 0, "stranger", d.server)
	})

	t.Run("a call too large to show is refused", func(t *testing.T) {
		filler := func(size int) string { return `{"text":"` + strings.Repeat("x", size) + `"}` }
		d.agent.Call("bank/grant", filler(wire.MaxApprovalCall-100)).MustBe(t, wire.ApprovalRequired)
		d.agent.Call("bank/grant", filler(wire.MaxApprovalCall)).MustBe(t, wire.TooLarge)
	})

	t.Run("a call that did not run keeps its approval and its rate", func(t *testing.T) {
		d.agent.Call("bank/rare", "{}").MustBe(t, wire.ApprovalRequired)
		d.approve(t, d.agent.Call("bank/rare", "{}"))
		d.callWhileDown(t, "rare", "{}")
		d.agent.Call("bank/rare", "{}").MustBeOK(t)
	})

	t.Run("an approval outlasts every process", func(t *testing.T) {
		call := func() meshtest.Answer {
			return d.agent.CallOnce("bank/transfer", `{"amount":2000,"to":"patient"}`, "patient")
		}
		d.approve(t, call())
		stranded := d.fileByHand(t, client, "grant", `{"to":"outage"}`)
		permit := stranded.permit(t, "", "")
		d.Gateway.Kill()
		mustStopAtIngress(t, d.server, client, permit, wire.GatewayUnavailable)
		for _, s := range append(d.replicas, d.agent) {
			s.Kill()
		}
		d.StartGateway()
		for _, s := range append(d.replicas, d.agent) {
			s.Resume()
		}
		wantSameOutcome(t, call().MustBeOK(t), call())
		wantEffects(t, 1, "patient", d.server)
		client.HTTP.CloseIdleConnections()
		mustReachServer(t, d.server, client, stranded.permit(t, "", ""))
	})

	t.Run("a restore revives no approval", func(t *testing.T) {
		call, backup := d.fileByHand(t, client, "grant", `{"to":"restored"}`), filepath.Join(t.TempDir(), "backup")
		d.Operate("backup", backup)
		mustReachServer(t, d.server, client, call.permit(t, "", ""))
		d.Gateway.Kill()
		d.Operate("restore", backup)
		d.StartGateway()
		meshtest.Eventually(t, "the call waits again", func() bool { return d.agent.Call("bank/grant", call.arguments).Is(wire.ApprovalRequired) })
		wantEffects(t, 1, "restored", d.server)
	})

	if strings.Contains(allBytesUnder(t, gateway.AuditDir(d.Data)), "zqxpayee") {
		t.Error("the arguments of a call that waited are in the logs")
	}
}

func TestAWebhookAnnouncesEachCallUntilItIsHeard(t *testing.T) {
	t.Parallel()
	secret, bodies := []byte("thirty-two bytes for this test.."), make(chan string, 16)
	var deaf sync.Once
	receiver := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mac := hmac.New(sha256.New, secret)
		mac.Write([]byte(r.Header.Get("webhook-id") + "." + r.Header.Get("webhook-timestamp") + "." + string(body)))
		if got := r.Header.Get("webhook-signature"); got != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
			t.Errorf("the signature %q does not verify", got)
		}
		deaf.Do(func() { w.WriteHeader(http.StatusServiceUnavailable) })
		bodies <- r.Header.Get("webhook-id") + string(body)
	})
	file := putFile(t, filepath.Join(t.TempDir(), "secret"), "\ufeffwhsec_"+base64.StdEncoding.EncodeToString(secret)+"\r\n")
	d := startDesk(t, 1, "--approval-webhook", receiver.URL, "--approval-webhook-secret", file)

	id := d.callAs("teller", "transfer", `{"amount":5000,"to":"zqxpayee"}`).MustBe(t, wire.ApprovalRequired).ID
	first, second := receive(t, bodies, "an announcement"), receive(t, bodies, "its retry")
	auditWant(t, first, id+"{", `"type":"approval.requested"`, `"id":"`+id, `"actor":"teller"`, `"capability":"bank/transfer"`, `"disclosed":{"amount":5000}`)
	if first != second || strings.Contains(first, "zqxpayee") {
		t.Errorf("got %s and %s, want the same twice, with no payee", first, second)
	}
}
