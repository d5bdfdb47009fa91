package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

func TestTasksAndStreamsBelongToTheirCaller(t *testing.T) {
	t.Parallel()
	m, servers := meshtest.Start(t, libraryPolicy), []*library{newLibrary(t, "a"), newLibrary(t, "b")}
	first := m.Ingress("library", "--upstream", servers[0].URL)
	owner, other := m.Egress("reader"), m.Egress("guest")
	count := func(prefix string) int { return servers[0].count(prefix) + servers[1].count(prefix) }

	optIn := meshtest.NewCall("start", "{}")
	optIn.Body = strings.Replace(optIn.Body, `Capabilities":{}`, `Capabilities":{"extensions":{"io.modelcontextprotocol/tasks":{}}}`, 1)
	start := func(t *testing.T, r meshtest.Request) string {
		return owner.Send(atLibrary, r).MustBeOK(t).Message.Get("result").Get("taskId").Text()
	}
	get := func(id string) meshtest.Request { return naming(mcp.MethodGetTask, "taskId", id) }
	resume := func(from *meshtest.Sidecar, id string) eventStream {
		return openStream(t, from.URL(atLibrary), meshtest.Request{Header: http.Header{}}.With(mcp.VersionHeader, mcp.Legacy).With(mcp.LastEventHeader, id))
	}

	t.Run("2025-11-25", func(t *testing.T) {
		begin := func(from *meshtest.Sidecar) string {
			return from.Send(atLibrary, oldStyle(mcp.MethodCallTool, `"name":"start","task":{}`)).MustBeOK(t).Message.Get("result").Get("task").Get("taskId").Text()
		}
		theirs, id := begin(other), begin(owner)
		for _, method := range []string{mcp.MethodGetTask, mcp.MethodTaskResult, mcp.MethodCancelTask} {
			ask := func(id string) meshtest.Request { return oldStyle(method, fmt.Sprintf(`"taskId":%q`, id)) }
			mustLookAlike(t, other.Send(atLibrary, ask(id)), "?", other.Send(atLibrary, ask("none")), "?")
			owner.Send(atLibrary, ask(id)).MustBeOK(t)
		}
		mustList(t, owner.Send(atLibrary, oldStyle(mcp.MethodListTasks, "")), "tasks", "taskId", id)
		mustList(t, other.Send(atLibrary, oldStyle(mcp.MethodListTasks, "")), "tasks", "taskId", theirs)

		related := oldStyle(mcp.MethodCallTool, fmt.Sprintf(`"name":"lookup","_meta":{%q:{"taskId":%q}}`, mcp.RelatedTaskKey, id))
		other.Send(atLibrary, related).MustBe(t, wire.NotFound)
		owner.Send(atLibrary, related).MustBeOK(t)
		if count("tasks/cancel") != 1 || count("tools/call lookup") != 1 {
			t.Error("another's request reached the server")
		}
	})

	t.Run("the extension", func(t *testing.T) {
		id := start(t, optIn.With("Idempotency-Key", "once"))
		if again := start(t, optIn.With("Idempotency-Key", "once")); again != id {
			t.Errorf("a repeat started %s after %s", again, id)
		}
		for _, method := range []string{mcp.MethodGetTask, mcp.MethodUpdateTask, mcp.MethodCancelTask} {
			other.Send(atLibrary, naming(method, "taskId", id)).MustBe(t, wire.NotFound)
			owner.Send(atLibrary, naming(method, "taskId", id)).MustBeOK(t)
		}
		watch := listenTo(fmt.Sprintf(`{"taskIds":[%q]}`, id))
		other.Send(atLibrary, watch).MustBe(t, wire.NotFound)
		openStream(t, owner.URL(atLibrary), watch).mustSay(t, "acknowledged")
		owner.Send(atLibrary, meshtest.NewRequest(mcp.MethodListTasks, "")).MustBe(t, wire.PolicyDenied)
	})

	t.Run("a change whose answer is lost", func(t *testing.T) {
		id := start(t, optIn)
		lost := meshtest.NewRequest(mcp.MethodUpdateTask, fmt.Sprintf(`"taskId":%q,"cursor":"crash"`, id)).With(mcp.NameHeader, id)
		owner.Send(atLibrary, lost).MustBe(t, wire.OutcomeUnknown)
		if n := count("tasks/update " + id); n != 1 {
			t.Errorf("the server got it %d times", n)
		}
	})

	t.Run("a write that is answered on a resumed stream", func(t *testing.T) {
		slow := oldStyle(mcp.MethodCallTool, `"name":"slow"`).With("Idempotency-Key", "late")
		stream := openStream(t, owner.URL(atLibrary), slow)
		id := stream.next("id")
		stream.mustBeCut(t)
		owner.Send(atLibrary, slow).MustBe(t, wire.OutcomeUnknown)

		bare := id[strings.LastIndex(id, ".")+1:]
		if a, b := resume(other, id), resume(owner, bare); a.status != http.StatusBadRequest || b.status != http.StatusBadRequest {
			t.Errorf("another's event id got HTTP %d, and an unsealed one %d", a.status, b.status)
		}
		resumed := resume(owner, id)
		resumed.mustSay(t, `"late":"`+bare)
		resumed.mustBeCut(t)
		if a := owner.Send(atLibrary, slow).MustBeOK(t); a.Structured().Get("late").Text() != bare || count("tools/call slow") != 1 {
			t.Errorf("the repeat got %v", a)
		}
		m.Operate("revoke", "capability", "library/slow", "--wait")
		if got := resume(owner, id).status; got != http.StatusForbidden {
			t.Errorf("resuming a revoked call's stream got HTTP %d", got)
		}
	})

	t.Run("replicas, restarts and revocation", func(t *testing.T) {
		m.Ingress("library", "--upstream", servers[1].URL)
		tasks := map[string]string{} // by the name of their server
		meshtest.Eventually(t, "each replica has a task", func() bool {
			id := start(t, optIn)
			tasks[id[:1]] = id
			return len(tasks) == 2
		})
		for _, sidecar := range []*meshtest.Sidecar{owner, first} {
			sidecar.Kill()
			sidecar.Resume()
		}
		for range 2 {
			for at, id := range tasks {
				if a := owner.Send(atLibrary, get(id)); a.Message.Get("result").Get("at").Text() != at {
					t.Errorf("task %s: got %v", id, a)
				}
			}
		}
		owner.Send(atLibrary, get("none")).MustBe(t, wire.NotFound)

		first.Stop()
		newcomer := m.Egress("reader") // which has to ask around
		newcomer.Send(atLibrary, get(tasks["a"])).MustBe(t, wire.UpstreamUnavailable)
		first.Resume()
		newcomer.Send(atLibrary, get(tasks["a"])).MustBeOK(t)

		stream := openStream(t, owner.URL(atLibrary), listenTo(fmt.Sprintf(`{"taskIds":[%q]}`, tasks["b"])))
		stream.mustSay(t, "acknowledged")
		m.Operate("revoke", "capability", "library/start", "--wait")
		stream.mustBeCut(t)
		owner.Send(atLibrary, get(tasks["a"])).MustBe(t, wire.Revoked)
	})
}
