package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"irca/gateway/evidence"
	"irca/identity/det"
	"irca/internal/audit"
	"irca/internal/meshtest"
	"irca/internal/strictjson"
	"irca/internal/wire"
)

func TestNoCallRunsUnrecorded(t *testing.T) {
	t.Parallel()
	t.Run("through kills and outages", auditOutlivesItsSidecar)
	t.Run("a log that was tampered with shows at the gateway", auditShowsTampering)
	t.Run("read by an operator", auditIsReadable)
	t.Run("pruned", auditIsPruned)
}

func auditOutlivesItsSidecar(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	agent := b.Egress("agent")
	allRecorded := func(data string) bool {
		dispatched := map[string]int{}
		for _, e := range auditEntries(t, data, audit.Filter{Events: []audit.Event{audit.Dispatched}}) {
			dispatched[e.ID]++
		}
		return !slices.ContainsFunc(b.server.Calls(), func(c meshtest.Call) bool {
			dispatched[auditDecision(c)]--
			return dispatched[auditDecision(c)] < 0
		})
	}
	killUnderLoad := func(tools ...string) {
		var callers sync.WaitGroup
		enough := len(b.server.Calls()) + 60
		for _, tool := range tools {
			callers.Go(func() {
				for agent.Call("bank/"+tool, `{}`).OK() {
					continue
				}
			})
		}
		meshtest.Eventually(t, "calls flow", func() bool { return len(b.server.Calls()) > enough })
		b.ingress.Kill()
		callers.Wait()
		if !allRecorded(b.ingress.Data) {
			t.Fatal("the server saw a call that the killed sidecar's log lacks")
		}
		meshtest.MustRun(t, "audit", "verify", "--data", b.ingress.Data)
	}
	killUnderLoad("score", "rates", "note", "note")
	b.ingress.Resume()
	meshtest.Eventually(t, "the records are at the gateway", func() bool { return allRecorded(b.Data) })

	clerk := b.Enrol("clerk")
	permit := clerk.Permit("bank", "note", `{}`)
	b.Gateway.Kill()
	clerk.Present(permit).MustBeOK(t)
	b.ingress.WaitLog("could not send the audit log")
	b.StartGateway()
	meshtest.Eventually(t, "the call made in the outage is at the gateway", func() bool { return allRecorded(b.Data) })

	// What a revoked instance records last arrives too, signed, by the time it has stopped.
	permit = clerk.Permit("bank", "note", `{}`)
	b.Operate("revoke", "instance", b.ingress.Instance(), "--wait")
	refusal := clerk.Present(permit).MustBe(t, wire.Revoked)
	b.ingress.Stop()
	own := auditReport(t, "--data", b.ingress.Data).Logs[0]
	auditMust(t, os.RemoveAll(b.ingress.Data))
	report := auditReport(t, "--data", b.Data)
	if mirror := report.Logs[1]; !report.OK || mirror.Signed != own.Last || mirror.Key != own.Key || mirror.CheckedBy != "store" || !allRecorded(b.Data) {
		t.Errorf("the gateway has %+v of %+v", report, own)
	}
	b.Operate("why", refusal.ID)
	if strings.Contains(b.Gateway.Log(), "does not continue") {
		t.Error("the gateway took a crash for tampering")
	}
}

func auditShowsTampering(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	clerk := b.Enrol("clerk")
	segment, head := filepath.Join(audit.Dir(b.ingress.Data), "00000001.jsonl"), filepath.Join(audit.Dir(b.ingress.Data), "head.json")
	for i, harm := range []func(){
		func() { // back to a checkpoint, which the sidecar alone cannot tell
			first := auditLines(t, segment)[0]
			auditWrite(t, segment, first)
			auditWrite(t, head, first)
		},
		func() { auditWrite(t, segment, auditLines(t, segment)[0]) },
		func() { auditMust(t, os.RemoveAll(audit.Dir(b.ingress.Data))) },
	} {
		permit := clerk.Permit("bank", "note", `{}`)
		clerk.Present(permit).MustBeOK(t)
		b.ingress.Stop()
		harm()
		b.ingress.Resume()
		meshtest.Eventually(t, "the gateway records it", func() bool {
			return len(auditEntries(t, b.Data, audit.Filter{Events: []audit.Event{audit.Diverged}})) == i+1
		})
		if r := auditReport(t, "--data", b.Data); r.OK || len(r.Logs[0].Damage) != 0 || len(r.Logs[1].Damage) != i+1 {
			t.Errorf("after %d: %+v, want one more finding in the mirror", i, r)
		}
		auditWant(t, b.Operate("why", permit.DecisionID), "dispatched", "outcome=executed")
	}
	b.Gateway.WaitLog("does not continue its mirror")

	b.ingress.Stop()
	auditMust(t, os.Remove(filepath.Join(b.ingress.Data, "instance.json")))
	args := slices.Clone(b.ingress.Args[1:])
	args[slices.Index(args, "--join")+1] = b.JoinToken("bank")
	auditWant(t, meshtest.Run(t, args...).Err, "an earlier key", "move it elsewhere")
}

func auditIsReadable(t *testing.T) {
	t.Parallel()
	const secret, trace = "s3cr3t", "4bf92f3577b34da6a3ce929d0e0e4736"
	typed := `{"name":"typed","inputSchema":{"type":"object","additionalProperties":false}}`
	b := bank{Mesh: meshtest.Start(t, bankPolicy), server: meshtest.NewServer(t, append(bankTools(), typed)...)}
	b.ingress = b.Ingress("bank", "--upstream", b.server.URL)
	agent, clerk := b.Egress("agent"), b.Enrol("clerk")
	arguments := `{"` + secret + `":"` + secret + `"}` // which the server echoes in its result
	for range 2 {
		agent.CallOnce("bank/note", arguments, secret).MustBeOK(t)
	}
	agent.Call("bank/score", arguments).MustBeOK(t)
	agent.Call("bank/typed", arguments).MustBe(t, wire.InvalidArguments)
	agent.Find(secret).MustBeOK(t)
	for _, bent := range []string{`{"s3cr3t":1,"s3cr3t":2}`, `{"s3cr3t":s3cr3t}`, `{"s3cr3t":"s3cr3t\ud800"}`, `"s3cr3t"`, arguments} {
		permit := clerk.Permit("bank", "note", `{}`)
		if permit.Body = meshtest.NewCall("note", bent).Body; clerk.Present(permit).OK() {
			t.Errorf("%s ran", bent)
		}
	}
	middle := time.Now()
	hidden := agent.Call("bank/export", arguments).MustBe(t, wire.NotFound)
	absent := agent.Call("bank/nothing", arguments).MustBe(t, wire.NotFound)
	roleless := clerk.Ask(wire.PathAuthorize, wire.AuthorizeRequest{Capability: "bank/transfer"}).MustBe(t, wire.NotFound)
	permit := clerk.Authorize(wire.AuthorizeRequest{Capability: "bank/note", TraceID: trace, Purpose: "\x1b[2J\nforged"}, meshtest.NewCall("note", arguments))
	clerk.Present(permit).MustBeOK(t)
	replay := clerk.Present(permit).MustBe(t, wire.Replayed)
	b.ingress.Stop()
	b.Gateway.Stop()

	t.Run("no arguments or results", func(t *testing.T) {
		for _, data := range []string{b.Data, b.ingress.Data} {
			auditEachFile(t, data, func(path string, text []byte) {
				if bytes.Contains(text, []byte(secret)) {
					t.Errorf("%s holds an argument", path)
				}
			})
		}
	})
	t.Run("show", func(t *testing.T) {
		show := func(flags ...string) (entries []evidence.Entry) {
			for line := range strings.Lines(b.Operate(append([]string{"audit", "show", "--json"}, flags...)...)) {
				var e evidence.Entry
				auditMust(t, json.Unmarshal([]byte(line), &e))
				entries = append(entries, e)
			}
			return entries
		}
		all := show()
		if !slices.IsSortedFunc(all, func(a, b evidence.Entry) int { return a.Time.Compare(b.Time) }) {
			t.Error("the records are not in the order of time")
		}
		at := middle.Format(time.RFC3339Nano)
		for flags, keep := range map[string]func(evidence.Entry) bool{
			"--caller clerk":                func(e evidence.Entry) bool { return e.Caller == "clerk" },
			"--capability bank/note":        func(e evidence.Entry) bool { return e.Capability == "bank/note" },
			"--refusals --since 1h":         func(e evidence.Entry) bool { return e.Event == audit.Refused },
			"--since " + at:                 func(e evidence.Entry) bool { return !e.Time.Before(middle) },
			"--caller agent --until " + at:  func(e evidence.Entry) bool { return e.Caller == "agent" && e.Time.Before(middle) },
			"--since 7d --until 9999-01-01": func(evidence.Entry) bool { return true },
		} {
			want := slices.DeleteFunc(slices.Clone(all), func(e evidence.Entry) bool { return !keep(e) })
			if got := show(strings.Fields(flags)...); len(want) == 0 || !slices.Equal(got, want) {
				t.Errorf("%s: got %d records, want %d", flags, len(got), len(want))
			}
		}
		if text := b.Operate("audit", "show"); strings.Contains(text, "\x1b") || strings.Count(text, "\n")+1 != len(all) {
			t.Errorf("a stranger's text is not quoted:\n%q", text)
		}
		auditWant(t, meshtest.Run(t, "audit", "show", "--data", b.Data, "--since", "yesterday").Err, "--since", "90m")
		auditWant(t, meshtest.Run(t, "audit", "export", "--data", b.Data, "--caller", "clerk").Err, "by time only")
	})
	t.Run("why", func(t *testing.T) {
		auditWant(t, b.Operate("why", hidden.ID), "agent", "bank/export", hidden.Message, "shares no channel")
		auditWant(t, b.Operate("why", absent.ID), "agent", "bank/nothing", absent.Message, "no instance has registered it")
		auditWant(t, b.Operate("why", strings.ToUpper(roleless.ID)), "clerk", "bank/transfer", "lacks a role")
		auditWant(t, b.Operate("why", replay.ID), "bank."+b.ingress.Instance(), "clerk", "bank/note", "replayed", replay.Message)
		auditWant(t, meshtest.Run(t, "why", wire.NewID(), "--data", b.Data).Err, "egress", "flood", "shipped", "pruned")

		claims, _, err := det.Inspect(permit.DET)
		auditMust(t, err)
		parsed, _ := strictjson.Parse(claims)
		const ran = "started advertised granted dispatched completed"
		retry := auditEntries(t, b.Data, audit.Filter{Events: []audit.Event{audit.Repeated}})[0]
		for id, want := range map[string]string{
			permit.DecisionID: ran + " refused", parsed.Get("jti").Text(): ran + " refused", trace: ran + " refused", replay.ID: ran + " refused",
			auditDecision(b.server.Calls()[0]): ran + " granted repeated", retry.ID: ran + " granted repeated",
		} {
			var x evidence.Explanation
			auditMust(t, json.Unmarshal([]byte(b.Operate("why", id, "--json")), &x))
			var events []string
			for _, e := range x.Trail {
				events = append(events, string(e.Event))
			}
			// An outcome is recorded after its answer is sent, so the next request may overtake it.
			if !slices.Equal(slices.Sorted(slices.Values(events)), slices.Sorted(strings.FieldsSeq(want))) || !slices.Equal(events[:4], strings.Fields(want)[:4]) {
				t.Errorf("why %s: %v, want %s", id, events, want)
			} else if grant := x.Trail[2]; x.Trail[0].PolicyDigest != grant.PolicyDigest || x.Trail[1].SchemaDigest != grant.SchemaDigest {
				t.Errorf("why %s: %+v is not what %+v was granted under", id, x.Trail[:2], grant)
			}
		}
	})
	t.Run("pins", func(t *testing.T) {
		export := auditExport(t, b.Data)
		logs := auditReport(t, "--data", b.Data).Logs
		gateway, bank := "gateway="+logs[0].Key, logs[1].Name+"="+logs[1].Key
		for pins, want := range map[string]string{
			gateway + "," + bank:                  "Every log verifies.",
			gateway:                               "no --pin names this log",
			"gateway=" + logs[1].Key + "," + bank: "gateway is signed with the key",
			gateway + "," + bank + ",gone.1=" + logs[1].Key: "its log is not here",
		} {
			r := meshtest.Run(t, "audit", "verify", export, "--pin", pins)
			if auditWant(t, r.Out, want); (r.Code == 0) != strings.HasPrefix(want, "Every") {
				t.Errorf("--pin %s: exit status %d", pins, r.Code)
			}
		}
	})
	t.Run("damage", func(t *testing.T) { auditFindsDamage(t, b.ingress.Data) })
}

func auditFindsDamage(t *testing.T, data string) {
	segment, export := filepath.Join(audit.Dir(data), "00000001.jsonl"), auditExport(t, data)
	const seq, marks = 6, 3 // the line that is damaged, and the lines before a log's first in an export
	for name, damage := range map[string]func(lines [][]byte, i int) [][]byte{
		"a changed byte":   func(l [][]byte, i int) [][]byte { l[i][len(`{"seq":6,"time":"2`)] ^= 1; return l },
		"a removed record": func(l [][]byte, i int) [][]byte { return slices.Delete(l, i, i+1) },
		"a reordering":     func(l [][]byte, i int) [][]byte { l[i], l[i+1] = l[i+1], l[i]; return l },
		"a cut tail":       func(l [][]byte, i int) [][]byte { return l[:i] },
	} {
		place := fmt.Sprintf("00000001.jsonl:%d: seq %[1]d: ", seq)
		wantDamage := func(args ...string) {
			if r := meshtest.Run(t, append([]string{"audit", "verify"}, args...)...); r.Code != 1 || !strings.Contains(r.Out, place) {
				t.Errorf("%s: verify %v gave %+v, want status 1 and %q", name, args, r, place)
			}
		}
		sound := auditLines(t, segment)
		auditWrite(t, segment, damage(auditLines(t, segment), seq-1)...)
		wantDamage("--data", data)
		wantDamage(auditExport(t, data))
		auditWrite(t, segment, sound...)

		damaged := filepath.Join(t.TempDir(), "damaged")
		auditWrite(t, damaged, damage(auditLines(t, export), marks+seq-1)...)
		wantDamage(damaged)
	}
	meshtest.MustRun(t, "audit", "verify", "--data", data)
	meshtest.MustRun(t, "audit", "verify", export)
}

func auditIsPruned(t *testing.T) {
	t.Parallel()
	b := startBank(t, "--audit-max-mib", "1")
	clerk := b.Enrol("clerk")
	ask := wire.AuthorizeRequest{Capability: "bank/score", Purpose: strings.Repeat("\x01", 256)} // six bytes each in a record
	var late time.Time
	for range 6 {
		late = time.Now()
		for range 120 {
			clerk.Present(clerk.Authorize(ask, meshtest.NewCall("score", `{}`))).MustBeOK(t)
		}
		b.ingress.Stop() // for a checkpoint, at which a mirror can start a segment
		b.ingress.Resume()
	}
	report := auditReport(t, "--data", b.Data)
	size := map[string]int{}
	auditEachFile(t, b.Data, func(path string, text []byte) {
		if filepath.Ext(path) != ".index" { // which the limit does not count
			size[filepath.Dir(path)] += len(text)
		}
	})
	for dir, n := range size {
		if n > 1<<20+64<<10 {
			t.Errorf("%s holds %d bytes", dir, n)
		}
	}
	if !report.OK || report.Logs[0].First == 1 || report.Logs[1].First == 1 {
		t.Errorf("got %+v, want both logs pruned and sound", report)
	}
	excerpt := auditReport(t, auditExport(t, b.Data, "--since", late.Format(time.RFC3339Nano)))
	for i, log := range excerpt.Logs {
		if !excerpt.OK || !log.Excerpt || log.Records < 120 || log.Records >= report.Logs[i].Records {
			t.Errorf("got %+v, want the end of %+v", excerpt, report.Logs[i])
		}
	}
}

func auditDecision(c meshtest.Call) string { return c.Header.Get("Irca-Decision") }

func auditMust(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func auditWant(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// auditEntries reads the logs without the cost of a process.
func auditEntries(t *testing.T, data string, filter audit.Filter) (entries []evidence.Entry) {
	t.Helper()
	logs, err := evidence.Open(data)
	auditMust(t, err)
	for e, err := range logs.Entries(filter) {
		auditMust(t, err)
		entries = append(entries, e)
	}
	return entries
}

func auditReport(t *testing.T, args ...string) (report evidence.Report) {
	t.Helper()
	r := meshtest.Run(t, append([]string{"audit", "verify", "--json"}, args...)...)
	if err := json.Unmarshal([]byte(r.Out), &report); err != nil || report.OK != (r.Code == 0) {
		t.Fatalf("verify %v: %+v (%v)", args, r, err)
	}
	return report
}

func auditExport(t *testing.T, data string, flags ...string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "export.jsonl")
	auditWrite(t, path, []byte(meshtest.MustRun(t, append([]string{"audit", "export", "--data", data}, flags...)...)+"\n"))
	return path
}

func auditEachFile(t *testing.T, data string, visit func(path string, text []byte)) {
	t.Helper()
	auditMust(t, filepath.WalkDir(audit.Dir(data), func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			text, _ := os.ReadFile(path) // a running process may have pruned it
			visit(path, text)
		}
		return err
	}))
}

func auditLines(t *testing.T, path string) [][]byte {
	t.Helper()
	text, err := os.ReadFile(path)
	auditMust(t, err)
	return slices.Collect(bytes.Lines(text))
}

func auditWrite(t *testing.T, path string, lines ...[]byte) {
	t.Helper()
	auditMust(t, os.WriteFile(path, slices.Concat(lines...), 0o600))
}
