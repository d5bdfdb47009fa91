package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

const libraryPolicy = `
trust_domain: library.example
nodes:
  reader: {channels: [main], roles: [member]}
  guest: {channels: [main]}
  auditor: {channels: [audit]}
  outsider: {channels: [other]}
  archive:
    channels: [main]
    resources: {"*": {roles: [member]}}
  library:
    channels: [main]
    updates: auto
    prompts:
      aud*: {roles: [member]}
      quick: {binding: scoped}
    resources:
      doc://secret/*: {channels: [audit]}
    methods:
      vendor/wipe: {roles: [member]}
      vendor/peek: {effect: read}
      notifications/vendor: {roles: [member]}
`

const atLibrary = "/mcp/library"

func readOf(uri string) meshtest.Request { return naming(mcp.MethodReadResource, "uri", uri) }

func completionOf(ref string) meshtest.Request {
	return meshtest.NewRequest(mcp.MethodComplete, `"ref":`+ref+`,"argument":{"name":"id","value":""}`)
}

func listenTo(filter string) meshtest.Request {
	return meshtest.NewRequest(mcp.MethodListen, `"notifications":`+filter)
}

func TestPromptsResourcesAndNamedMethods(t *testing.T) {
	t.Parallel()
	m, server := meshtest.Start(t, libraryPolicy), newLibrary(t, "a")
	ingress := m.Ingress("library", "--upstream", server.URL, "--refresh", "1h")
	reader, guest, auditor := m.Egress("reader"), m.Egress("guest"), m.Egress("auditor")
	list := func(from *meshtest.Sidecar, method string) meshtest.Answer {
		return from.Send(atLibrary, meshtest.NewRequest(method, ""))
	}

	t.Run("lists have every page, and only what is visible", func(t *testing.T) {
		mustList(t, list(reader, mcp.MethodListPrompts), "prompts", "name", "greet", "audit", "quick")
		mustList(t, list(guest, mcp.MethodListPrompts), "prompts", "name", "greet", "quick")
		mustList(t, list(guest, mcp.MethodListResources), "resources", "uri", "doc://open/a", "doc://open/c")
		mustList(t, list(guest, mcp.MethodListTemplates), "resourceTemplates", "uriTemplate", "doc://open/{id}")
		mustList(t, list(auditor, mcp.MethodListResources), "resources", "uri", "doc://secret/b")
		mustList(t, list(auditor, mcp.MethodListTools), "tools", "name")
		mustList(t, guest.Send("/mcp/all", meshtest.NewRequest(mcp.MethodListTools, "")), "tools", "name", "library__lookup", "library__slow", "library__start")
		tools := list(guest, mcp.MethodListTools)
		if mustList(t, tools, "tools", "name", "start", "slow", "lookup"); !strings.Contains(string(tools.Body), schemaWithRef) {
			t.Errorf("a schema with $ref was changed: %v", tools)
		}
		m.Enrol("outsider").Ask(wire.PathAuthorize, wire.AuthorizeRequest{Node: "library"}).MustBe(t, wire.NotFound)
	})

	t.Run("a node with only resources", func(t *testing.T) {
		archive := newLibrary(t, "b")
		archive.set("tools")
		archive.set("prompts")
		m.Ingress("archive", "--upstream", archive.URL)
		reader.Send("/mcp/archive", readOf("doc://open/a")).MustBeOK(t)
		mustLookAlike(t, guest.Send("/mcp/archive", readOf("doc://open/a")), "archive", guest.Send("/mcp/nowhere", readOf("doc://open/a")), "nowhere")
	})

	t.Run("a server's source is on record", func(t *testing.T) {
		client, source := m.Enrol("archive"), &wire.Source{Name: "shelf", Version: "1.2", Author: "Example Ltd"}
		registration := wire.Registration{Address: "127.0.0.1:1", Boot: "1", Source: source}
		if a := client.Ask(wire.PathRegister, registration); a.Status != http.StatusOK {
			t.Fatal(a)
		}
		auditWant(t, m.Operate("status"), "archive: shelf 1.2 by Example Ltd")
		auditWant(t, allBytesUnder(t, m.Data), "from shelf 1.2 by Example Ltd")
		source.Author = strings.Repeat("x", wire.MaxSourceField+1)
		client.Ask(wire.PathRegister, registration).MustBe(t, wire.Malformed)
		client.Ask(wire.PathDeregister, wire.Deregistration{Leaving: true})
	})

	t.Run("prompts", func(t *testing.T) {
		get := func(name string) meshtest.Request { return naming(mcp.MethodGetPrompt, "name", name) }
		reader.Send(atLibrary, get("audit")).MustBeOK(t)
		guest.Send(atLibrary, get("quick")).MustBeOK(t)
		guest.Send(atLibrary, meshtest.NewRequest(mcp.MethodGetPrompt, `"name":"greet","requestState":"2","inputResponses":{}`).With(mcp.NameHeader, "greet")).MustBeOK(t)
		mustLookAlike(t, guest.Send(atLibrary, get("audit")), "audit", guest.Send(atLibrary, get("nothing")), "nothing")

		complete := func(name string) meshtest.Request { return completionOf(`{"type":"ref/prompt","name":"` + name + `"}`) }
		reader.Send(atLibrary, complete("audit")).MustBeOK(t)
		mustLookAlike(t, guest.Send(atLibrary, complete("audit")), "audit", guest.Send(atLibrary, complete("nothing")), "nothing")

		// A prompt's DET does not reach the tool that poses as it.
		guest.Call("library/prompt:greet", `{}`).MustBe(t, wire.NotFound)
		if server.count("tools/call prompt:") != 0 || server.count("prompts/get audit") != 1 {
			t.Error("a refused request reached the server")
		}
	})

	t.Run("resources", func(t *testing.T) {
		guest.Send(atLibrary, readOf("doc://open/never-listed?x=1")).MustBeOK(t)
		auditor.Send(atLibrary, readOf("doc://secret/b")).MustBeOK(t)
		auditor.Send(atLibrary, readOf("doc://open/a")).MustBe(t, wire.NotFound)
		mustLookAlike(t, guest.Send(atLibrary, readOf("doc://secret/b")), "doc://secret/b", guest.Send(atLibrary, readOf("doc://open/missing")), "doc://open/missing")
		for uri, want := range map[string]wire.Reason{"doc://open/../secret/b": wire.Malformed, "DOC://Secret/b": wire.NotFound, "doc://s%65cret/b": wire.NotFound} {
			guest.Send(atLibrary, readOf(uri)).MustBe(t, want)
		}
		for _, r := range []meshtest.Request{
			completionOf(`{"type":"ref/resource","uri":"doc://secret/{id}"}`), oldStyle(mcp.MethodSubscribe, `"uri":"doc://secret/b"`), oldStyle(mcp.MethodUnsubscribe, `"uri":"doc://secret/b"`),
		} {
			guest.Send(atLibrary, r).MustBe(t, wire.NotFound)
			auditor.Send(atLibrary, r).MustBeOK(t)
		}
		guest.Send(atLibrary, listenTo(`{"resourceSubscriptions":["doc://open/a","doc://secret/b"]}`)).MustBe(t, wire.NotFound)
		if got := server.count("resources/read"); got != 3 {
			t.Errorf("the server got %d reads, want 3", got)
		}
		logs := allBytesUnder(t, ingress.Data) + allBytesUnder(t, m.Data)
		if !strings.Contains(logs, `"capability":"library/resource:*","effect":"read"`) || strings.Contains(logs, "never-listed") || strings.Contains(logs, "secret/b") {
			t.Error("reads must be on record, and their URIs must not")
		}
	})

	t.Run("a method that the policy names", func(t *testing.T) {
		wipe := func(members string) meshtest.Request {
			return meshtest.NewRequest("vendor/wipe", members).With("Idempotency-Key", "once")
		}
		reader.Send(atLibrary, wipe(`"what":1`)).MustBeOK(t)
		reader.Send(atLibrary, wipe(`"what":1`)).MustBeOK(t)
		reader.Send(atLibrary, wipe(`"what":2`)).MustBe(t, wire.IdempotencyConflict)
		guest.Send(atLibrary, wipe("")).MustBe(t, wire.PolicyDenied)
		guest.Send(atLibrary, meshtest.NewRequest("vendor/peek", "")).MustBeOK(t)
		if a := reader.Send(atLibrary, meshtest.NewRequest("vendor/other", "")); a.Status != http.StatusNotFound || !strings.Contains(string(a.Body), "-32601") {
			t.Errorf("a method that the policy does not name: got %v", a)
		}
		notice := oldStyle("notifications/vendor", "")
		notice.Body = strings.Replace(notice.Body, `"id":1,`, "", 1)
		guest.Send(atLibrary, notice).MustBe(t, wire.PolicyDenied)
		if a := reader.Send(atLibrary, notice); a.Status != http.StatusAccepted || server.count("vendor/") != 2 || server.count("notifications/vendor") != 1 {
			t.Errorf("got %v, and %d requests at the server", a, server.count("vendor/"))
		}
		auditWant(t, allBytesUnder(t, ingress.Data), `"library/method:vendor/wipe","effect":"write"`, `"library/method:vendor/peek","effect":"read"`)
	})

	t.Run("no check is skipped through a request's form", func(t *testing.T) {
		client, before := m.Enrol("guest"), server.count("")
		session := client.Authorize(wire.AuthorizeRequest{Node: "library"}, meshtest.NewRequest("ping", ""))
		for _, c := range []struct{ method, allowed, hidden, name string }{
			{mcp.MethodGetPrompt, `"name":"greet"`, `"name":"audit"`, "greet"},
			{mcp.MethodReadResource, `"uri":"doc://open/a"`, `"uri":"doc://secret/b"`, "doc://open/a"},
			{mcp.MethodSubscribe, `"uri":"doc://open/a"`, `"uri":"doc://secret/b"`, "doc://open/a"},
			{mcp.MethodComplete, `"ref":{"type":"ref/prompt","name":"greet"}`, `"ref":{"type":"ref/prompt","name":"audit"}`, ""},
			{mcp.MethodListen, `"notifications":{}`, `"notifications":{"resourceSubscriptions":["doc://secret/b"]}`, ""},
			{mcp.MethodCancelTask, `"taskId":"a"`, `"taskId":"b"`, "a"},
			{"vendor/wipe", `"name":"a"`, `"name":"b"`, "a"},
		} {
			plain := oldStyle(c.method, c.hidden)
			withBody := func(body string) meshtest.Request { return meshtest.Request{Header: plain.Header, Body: body} }
			if a := guest.Send(atLibrary, withBody("["+plain.Body+"]").With(mcp.VersionHeader, "2025-03-26")); !strings.Contains(string(a.Body), `"reason":`) {
				t.Errorf("%s in a batch of 2025-03-26: got %v", c.method, a)
			}
			for form, r := range map[string]meshtest.Request{
				"batch":         withBody("[" + plain.Body + "]"),
				"notification":  withBody(strings.Replace(plain.Body, `"id":1,`, "", 1)),
				"method's case": withBody(strings.Replace(plain.Body, `"method":`, `"method":"ping","Method":`, 1)),
				"key's case":    oldStyle(c.method, c.allowed+","+strings.ToUpper(c.hidden[:2])+c.hidden[2:]),
				"content type":  plain.With("Content-Type", "text/plain"),
				"method header": plain.With(mcp.MethodHeader, "ping"),
				"name header":   plain.With(mcp.NameHeader, c.name),
			} {
				direct := session
				direct.Request = r.With("Irca-Det", session.DET)
				if a, b := guest.Send(atLibrary, r), client.Present(direct); a.Refusal() == nil || b.Refusal() == nil {
					t.Errorf("%s as a %s: the egress said %v, and the ingress %v", c.method, form, a, b)
				}
			}
		}
		guest.Send(atLibrary, readOf("doc://open/a").With(mcp.NameHeader, "doc://secret/b")).MustBe(t, wire.Malformed)
		guest.Send(atLibrary, completionOf(`{"type":"ref/prompt","name":"greet","Name":"audit"}`)).MustBe(t, wire.Malformed)
		guest.Send(atLibrary, listenTo(`{"ResourceSubscriptions":["doc://secret/b"]}`)).MustBe(t, wire.Malformed)
		if got := server.count("") - before; got != 0 {
			t.Errorf("%d of them reached the server", got)
		}
	})

	t.Run("two callers with the same request id", func(t *testing.T) {
		var callers sync.WaitGroup
		for _, from := range []*meshtest.Sidecar{reader, guest} {
			for _, r := range []meshtest.Request{readOf("doc://open/a"), naming(mcp.MethodGetPrompt, "name", "greet"), meshtest.NewCall("lookup", "{}").With("Idempotency-Key", "same")} {
				callers.Go(func() {
					if a := from.Send(atLibrary, r); !strings.HasSuffix(a.Message.Get("result").Get("caller").Text(), "/"+from.Node) {
						t.Errorf("%s got %v", from.Node, a)
					}
				})
			}
		}
		callers.Wait()
	})

	t.Run("a list is never stale, and an announced change reaches discovery", func(t *testing.T) {
		server.set("prompts", `{"name":"greet"}`, `{"name":"fresh"}`)
		mustList(t, list(guest, mcp.MethodListPrompts), "prompts", "name", "greet", "fresh")
		guest.Send(atLibrary, naming(mcp.MethodGetPrompt, "name", "fresh")).MustBeOK(t)

		server.set("tools", meshtest.Tool("announced", "A new tool"))
		server.broadcast("notifications/tools/list_changed", "{}")
		meshtest.Eventually(t, "the tool can be called", func() bool { return guest.Call("library/announced", "{}").OK() })

		m.SetPolicy(strings.Replace(libraryPolicy, "updates: auto", "updates: review", 1))
		server.set("prompts", `{"name":"greet","description":"changed"}`, `{"name":"fresh"}`, `{"name":"unreviewed"}`)
		meshtest.Eventually(t, "the ingress has the policy", func() bool { return !strings.Contains(string(list(guest, mcp.MethodListPrompts).Body), "unreviewed") })
		mustList(t, list(guest, mcp.MethodListPrompts), "prompts", "name", "fresh")
	})

	t.Run("a tighter policy and revocation reach subscriptions", func(t *testing.T) {
		watch := func(uri string) eventStream {
			s := openStream(t, guest.URL(atLibrary), listenTo(fmt.Sprintf(`{"resourceSubscriptions":[%q]}`, uri)))
			s.mustSay(t, "acknowledged")
			return s
		}
		a, c := watch("doc://open/a"), watch("doc://open/c")
		old := openStream(t, guest.URL(atLibrary), meshtest.Request{Header: http.Header{mcp.VersionHeader: {mcp.Legacy}}})
		old.mustSay(t, "acknowledged")

		m.SetPolicy(strings.Replace(libraryPolicy, "    resources:\n", "    resources:\n      doc://open/a: {roles: [member]}\n", 1))
		a.mustBeCut(t)
		for _, uri := range []string{"doc://open/a", "doc://secret/b", "doc://open/c"} {
			server.broadcast("notifications/resources/updated", fmt.Sprintf(`{"uri":%q}`, uri))
		}
		c.mustSay(t, "doc://open/c")
		old.mustSay(t, "doc://open/c")

		m.Operate("revoke", "capability", "library/resource:*", "--wait")
		c.mustBeCut(t)
		guest.Send(atLibrary, readOf("doc://open/c")).MustBe(t, wire.Revoked)
		auditor.Send(atLibrary, readOf("doc://secret/b")).MustBe(t, wire.Revoked)
		m.Operate("revoke", "capability", "library/prompt:fresh")
		guest.Send(atLibrary, naming(mcp.MethodGetPrompt, "name", "fresh")).MustBe(t, wire.Revoked)
	})
}
