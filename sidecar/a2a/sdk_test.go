package a2a

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"

	"irca/internal/wire"
)

const hook = "https://hook.invalid/a"

func TestEveryOperationOfTheSDKIsRead(t *testing.T) {
	inEachForm(t, func(t *testing.T, g *rig) {
		ctx, first := t.Context(), say("ask")
		first.Config = &sdk.SendMessageConfig{PushConfig: &sdk.PushConfig{URL: hook}}
		task := g.start(t, first)
		if r := g.last; r.Form != g.Form || r.MessageID != first.Message.ID || !slices.Equal(r.Push, []string{hook}) || !r.Operation.HasEffect() {
			t.Errorf("a send was read as %+v", r)
		}
		check := func(operation Operation, err error, push ...string) {
			t.Helper()
			if r := g.last; err != nil || r.Operation != operation || r.Task != string(task.ID) || !slices.Equal(r.Push, push) {
				t.Errorf("%s was read as %s of %q with %v: %v", operation, r.Operation, r.Task, r.Push, err)
			}
		}
		_, err := g.client.GetTask(ctx, &sdk.GetTaskRequest{ID: task.ID, HistoryLength: new(1)})
		check(GetTask, err)
		_, err = g.client.CreateTaskPushConfig(ctx, &sdk.PushConfig{TaskID: task.ID, ID: "c", URL: hook})
		check(CreatePush, err, hook)
		_, err = g.client.GetTaskPushConfig(ctx, &sdk.GetTaskPushConfigRequest{TaskID: task.ID, ID: "c"})
		check(GetPush, err)
		_, err = g.client.ListTaskPushConfigs(ctx, &sdk.ListTaskPushConfigRequest{TaskID: task.ID})
		check(ListPush, err)
		check(DeletePush, g.client.DeleteTaskPushConfig(ctx, &sdk.DeleteTaskPushConfigRequest{TaskID: task.ID, ID: "c"}))

		next := say("ask")
		next.Message.TaskID, next.Message.ContextID = task.ID, task.ContextID
		_, err = g.stream(t, next)
		if check(SendStreaming, err); g.last.Context != task.ContextID || !must(g.owns(task.ContextID)) {
			t.Errorf("the context was read as %q", g.last.Context)
		}
		// The SDK fails to cancel a task whose execution is just ending, so this one keeps running.
		running := say("later")
		running.Config = &sdk.SendMessageConfig{ReturnImmediately: true}
		task = g.start(t, running)
		_, err = g.client.CancelTask(ctx, &sdk.CancelTaskRequest{ID: task.ID})
		check(CancelTask, err)

		g.caller = "second"
		for _, err = range g.client.SubscribeToTask(ctx, &sdk.SubscribeToTaskRequest{ID: task.ID}) {
			break
		}
		if check(Subscribe, nil); !errors.Is(err, sdk.ErrTaskNotFound) {
			t.Errorf("another's task: %v", err)
		}
		card, err := g.client.GetExtendedAgentCard(ctx, &sdk.GetExtendedAgentCardRequest{})
		if err != nil || card.SupportedInterfaces[0].URL != "http://egress.invalid"+base || card.Capabilities.PushNotifications {
			t.Errorf("extended card: %+v, %v", card, err)
		}
	})
}

func TestRulesReadTheSameInEveryForm(t *testing.T) {
	want := value(`{"operation":"SendMessage","task_id":"","context_id":"","message":"pay\nnow","data":{"amount":5},"reference_task_ids":[],"push":[],
		"parts":[{"kind":"text","media_type":"text/plain","text":"pay"},{"kind":"text","media_type":"text/plain","text":"now"},
		{"kind":"data","media_type":"application/json","data":{"amount":5}},{"kind":"file","media_type":"application/octet-stream"},
		{"kind":"url","media_type":"image/png","url":"https://files.invalid/a"}]}`).Any()
	inEachForm(t, func(t *testing.T, g *rig) {
		must(g.stream(t, say("pay", sdk.NewTextPart("now"), sdk.NewDataPart(map[string]any{"amount": 5}), sdk.NewRawPart([]byte("x")), sdk.NewFileURLPart("https://files.invalid/a", "image/png"))))
		if got := g.last.Arguments(); !reflect.DeepEqual(got.Any(), want) {
			t.Errorf("got %s", got.Raw())
		}
	})
}

func TestRefusalsReachTheClientAndAreRecognised(t *testing.T) {
	inEachForm(t, func(t *testing.T, g *rig) {
		for _, reason := range []wire.Reason{wire.PolicyDenied, wire.NotFound, wire.RateLimited, wire.GatewayUnavailable, wire.OutcomeUnknown} {
			refusal := wire.Refuse(reason, "ask an operator")
			refusal.RetryAfter, refusal.Final, g.refusal = 3, true, refusal
			_, unary := g.client.SendMessage(t.Context(), say("hi"))
			_, streamed := g.stream(t, say("hi"))
			for _, err := range []error{unary, streamed} {
				if err == nil || !strings.Contains(err.Error(), refusal.Error()+" (id "+refusal.ID) {
					t.Errorf("%s became %v", reason, err)
				}
			}
			if got := ReadRefusal(must(io.ReadAll(g.last.Refuse(refusal).Body))); !reflect.DeepEqual(got, refusal) {
				t.Errorf("%v was recognised as %v", refusal, got)
			}
		}
		g.refusal = NoPush()
		if _, err := g.client.SendMessage(t.Context(), say("hi")); !errors.Is(err, sdk.ErrPushNotificationNotSupported) {
			t.Errorf("NoPush became %v", err)
		}
	})
}

func TestARepeatGetsTheSameAnswer(t *testing.T) {
	inEachForm(t, func(t *testing.T, g *rig) {
		unary, streamed := say("one"), say("two")
		task, events := g.start(t, unary), must(g.stream(t, streamed))
		unary.Metadata, streamed.Message.Metadata = map[string]any{"try": 2}, map[string]any{"try": 2}
		if again := g.start(t, unary); !reflect.DeepEqual(again, task) {
			t.Errorf("got %+v, then %+v", task, again)
		}
		if again := must(g.stream(t, streamed)); len(events) != 3 || !reflect.DeepEqual(again, events) || g.runs.Load() != 2 {
			t.Errorf("got %+v, then %+v, in %d runs", events, again, g.runs.Load())
		}
		replayed := must(io.ReadAll(must(g.last.Replay(g.stored[keyOf(g.last)].Stored())).Body))
		if g.Binding == JSONRPC && strings.Count(string(replayed), string(g.last.ID)) != 3 {
			t.Errorf("not under the id %s: %s", g.last.ID, replayed)
		}
		if unary.Message.Parts[0] = sdk.NewTextPart("other"); g.start(t, unary).ID == task.ID {
			t.Error("another text has the same fingerprint")
		}
	})
}

func TestAListShowsOnlyTheCallersTasks(t *testing.T) {
	for _, form := range forms[:2] {
		g := newRig(form)
		var want, got []sdk.TaskID
		for i := range maxPageSize + 21 {
			if g.caller = fmt.Sprint(i % 20); i%20 == 0 {
				want = append(want, g.start(t, say("hi")).ID)
			} else {
				g.start(t, say("hi"))
			}
		}
		g.caller = "0"
		var tokens []string
		for token := ""; len(tokens) == 0 || token != ""; tokens = append(tokens, token) {
			page := must(g.client.ListTasks(t.Context(), &sdk.ListTasksRequest{PageSize: 3, PageToken: token, Status: sdk.TaskStateCompleted}))
			for _, task := range page.Tasks {
				got = append(got, task.ID)
			}
			if token = page.NextPageToken; page.TotalSize != len(want) {
				t.Errorf("%v: totalSize is %d", form, page.TotalSize)
			}
		}
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) || !slices.Equal(tokens, []string{"3", "6", ""}) {
			t.Errorf("%v: got %v with tokens %q, want %v", form, got, tokens, want)
		}
		if page := must(g.client.ListTasks(t.Context(), &sdk.ListTasksRequest{Status: sdk.TaskStateFailed})); page.TotalSize != 0 {
			t.Errorf("%v: the filter was lost", form)
		}
		for _, bad := range []*sdk.ListTasksRequest{{PageToken: "the agent's"}, {PageSize: 101}, {PageSize: -1}} {
			if _, err := g.client.ListTasks(t.Context(), bad); !errors.Is(err, sdk.ErrInvalidParams) {
				t.Errorf("%v: %+v: %v", form, bad, err)
			}
		}
	}
}

func TestReduction(t *testing.T) {
	inEachForm(t, func(t *testing.T, g *rig) {
		g.limits = &Limits{Kinds: []string{TextPart, DataPart, URLPart}, MediaTypes: []string{"text/plain", "application/json", "image/*"}, MaxBytes: 600}
		secret := map[string]any{"history": "secret"}
		req := say("hi", sdk.NewDataPart(map[string]any{"a": "b"}), sdk.NewFileURLPart("https://files.invalid/a", "image/png"))
		want := sdk.NewMessage(sdk.MessageRoleUser, sdk.NewTextPart("hi"), req.Message.Parts[1], req.Message.Parts[2])
		req.Metadata, req.Message.Metadata, req.Message.Parts[0].Metadata = secret, secret, secret
		req.Message.ReferenceTasks, req.Message.Extensions = []sdk.TaskID{"earlier"}, []string{"urn:extension"}
		g.start(t, req)
		got := g.got.Load()
		if m := got.Message; len(got.Metadata)+len(m.Metadata)+len(m.ReferenceTasks)+len(m.Extensions)+len(m.Parts[0].Metadata) > 0 || m.ID != req.Message.ID ||
			!slices.EqualFunc(m.Parts, want.Parts, func(a, b *sdk.Part) bool {
				return reflect.DeepEqual(a.Content, b.Content) && a.MediaType == b.MediaType
			}) {
			t.Errorf("the agent got %+v with %v", m, got.Metadata)
		}
		for want, part := range map[string]*sdk.Part{
			"a file part": sdk.NewRawPart([]byte("x")), "text/html": sdk.NewFileURLPart("https://files.invalid/a", "text/html"), "too_large": sdk.NewTextPart(strings.Repeat("x", 600)),
		} {
			if _, err := g.client.SendMessage(t.Context(), say("hi", part)); err == nil || !strings.Contains(err.Error(), want) || g.runs.Load() != 1 {
				t.Errorf("want %q, got %v", want, err)
			}
		}
	})
}

func TestBridge(t *testing.T) {
	inEachForm(t, func(t *testing.T, g *rig) {
		card := must(CardIn(value(string(g.card.Definition()))))
		call := func(arguments, state, message string, isError bool) string {
			t.Helper()
			r := must(card.Call(value(arguments), wire.NewID()))
			result := parsed(must(r.ToolResult(g.proxy(t.Context(), r.To(base)))))
			structured := result.Get("structuredContent")
			if structured.Get("state").Text() != state || structured.Get("message").Text() != message || isTrue(result.Get("isError")) != isError {
				t.Errorf("%s gave %s", arguments, result.Raw())
			}
			if data := value(arguments).Get("data"); !reflect.DeepEqual(structured.Get("data").Any(), data.Any()) {
				t.Errorf("%s lost its data: %s", arguments, result.Raw())
			}
			return structured.Get("task_id").Text()
		}
		task := call(`{"message":"ask"}`, "input-required", "which?", false)
		call(`{"task_id":"`+task+`"}`, "input-required", "which?", false)
		call(`{"task_id":"`+task+`","message":"this","data":{"n":1}}`, "completed", "this", false)
		call(`{"message":"reply"}`, "", "hello", false)
		call(`{"message":"fail"}`, "failed", "", true)
		call(`{"message":"later","wait":false}`, "submitted", "", false)
		close(g.release)
		call(`{"task_id":"unknown"}`, "", "", true)
		for _, bad := range []string{`{}`, `{"message":1}`, `{"Message":"a"}`, `{"data":[]}`} {
			if _, err := card.Call(value(bad), "m"); !wire.IsRefusal(err, wire.InvalidArguments) {
				t.Errorf("%s: %v", bad, err)
			}
		}
	})
}
