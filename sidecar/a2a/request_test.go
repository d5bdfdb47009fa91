package a2a

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"irca/identity/det"
	"irca/internal/strictjson"
)

const v1 = "\nA2A-Version: 1.0"

func rpc(method, params string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":` + params + `}`
}

func send(inMessage, beside string) string {
	return `{"message":{"messageId":"m","parts":[{"text":"a"}]` + inMessage + `}` + beside + `}`
}

var refused = []struct {
	head, body string
	want       errorType
}{
	{"POST " + v1, `{`, parseError},
	{"POST " + v1, rpc("GetTask", `{"id":"a","id":"b"}`), parseError},
	{"POST " + v1, `[` + rpc("GetTask", `{"id":"a"}`) + `]`, invalidRequest},
	{"POST " + v1, `{"jsonrpc":"2.0","id":1,"method":"GetTask","Method":"CancelTask","params":{"id":"a"}}`, invalidRequest},
	{"POST " + v1, `{"jsonrpc":"2.0","method":"GetTask","params":{"id":"a"}}`, invalidRequest},
	{"POST " + v1, `{"jsonrpc":"2.0","id":{},"method":"GetTask"}`, invalidRequest},
	{"POST ", `{"jsonrpc":"2.0","method":"message/sent"}`, methodNotFound},
	{"POST ", rpc("tasks/list", `{}`), methodNotFound},
	{"POST ", rpc("GetTask", `{"id":"a"}`), unsupportedVersion},
	{"POST \nA2A-Version: 99.0", rpc("GetTask", `{"id":"a"}`), unsupportedVersion},
	{"POST ?A2A-Version=0.3" + v1, rpc("GetTask", `{"id":"a"}`), invalidRequest},
	{"POST " + v1 + v1, rpc("GetTask", `{"id":"a"}`), invalidRequest},
	{"POST " + v1 + "\nContent-Type: text/plain", `{'not': 'JSON'}`, unsupportedContent},
	{"POST " + v1 + "\nContent-Type: application/json; charset=utf-16", rpc("GetTask", `{"id":"a"}`), unsupportedContent},
	{"POST " + v1, rpc("GetTask", `["a"]`), invalidParams},
	{"POST " + v1, rpc("GetTask", `{}`), invalidParams},
	{"POST " + v1, rpc("GetTask", `{"id":7}`), invalidParams},
	{"POST " + v1, rpc("GetTask", `{"id":"a","ID":"b"}`), invalidParams},
	{"POST " + v1, rpc("GetTaskPushNotificationConfig", `{"taskId":"a","task_id":"a"}`), invalidParams},
	{"POST " + v1, rpc("ListTasks", `{"pageToken":"","page_token":"theirs"}`), invalidParams},
	{"POST " + v1, rpc("SendMessage", send(`,"task_id":"b"`, ``)), invalidParams},
	{"POST " + v1, rpc("SendMessage", send(`,"tas\u212aId":"b"`, ``)), invalidParams},
	{"POST " + v1, rpc("SendMessage", send(`,"reference_task_ids":["b"]`, ``)), invalidParams},
	{"POST " + v1, rpc("SendMessage", send(`,"referenceTaskIds":"b"`, ``)), invalidParams},
	{"POST " + v1, rpc("SendMessage", send(`,"content":[]`, ``)), invalidParams},
	{"POST " + v1, rpc("SendMessage", send(``, `,"configuration":{"task_push_notification_config":{"url":"u"}}`)), invalidParams},
	{"POST " + v1, rpc("SendMessage", send(``, `,"configuration":{"taskPushNotificationConfig":{"URL":"u"}}`)), invalidParams},
	{"POST " + v1, rpc("SendMessage", send(``, `,"configuration":{"taskPushNotificationConfig":{"tenant":"t"}}`)), invalidParams},
	{"POST " + v1, rpc("SendMessage", send(``, `,"configuration":{"taskPushNotificationConfig":{"taskId":"t"}}`)), invalidParams},
	{"POST " + v1, rpc("SendMessage", `{"message":{"messageId":"m","parts":[{"text":"a","url":"u"}]}}`), invalidParams},
	{"POST " + v1, rpc("SendMessage", `{"message":{"parts":[{"text":"a"}]}}`), invalidParams},
	{"POST ", rpc("message/send", `{"message":{"messageId":"m","parts":[{"kind":"data","text":"a"}]}}`), invalidParams},
	{"POST /v1/message:send", `{"message":{"messageId":"m","content":[{"text":"a"}]},"request":{}}`, invalidParams},
	{"POST /v1/tasks/a/pushNotificationConfigs", `{"config":{"name":"tasks/b/pushNotificationConfigs/c"}}`, invalidParams},
	{"POST /tasks/a:cancel" + v1, `{"id":"b"}`, invalidParams},
	{"POST /message:send" + v1, send(``, `,"tenant":"t"`), invalidParams},
	{"POST /message:send?message.taskId=b" + v1, send(``, ``), invalidRequest},
	{"GET /tasks/a?id=b" + v1, ``, invalidParams},
	{"GET /tasks?pageToken=1&pageToken=2" + v1, ``, invalidRequest},
	{"GET /tasks/a" + v1, `{"id":"b"}`, invalidRequest},
	{"GET /tasks/a%2Fb" + v1, ``, invalidRequest},
	{"GET /tasks/a%252Fb" + v1, ``, invalidRequest},
	{"GET /tasks/%2e%2e" + v1, ``, invalidRequest},
	{"GET /tasks/a;b" + v1, ``, invalidRequest},
	{"GET //tasks" + v1, ``, invalidRequest},
	{"GET /tasks/a:cancel" + v1, ``, methodNotFound},
	{"GET /admin" + v1, ``, methodNotFound},
	{"GET -other/tasks" + v1, ``, methodNotFound},
	{"GET /v1/tasks", ``, methodNotFound},
}

func TestAmbiguousAndInvalidRequestsGetThePrescribedError(t *testing.T) {
	for _, c := range refused {
		_, err := Parse(written(c.head, c.body), base)
		if f, ok := errors.AsType[*fault](err); !ok || f.errorType != c.want {
			t.Errorf("%q %s: want %d, got %v", c.head, c.body, c.want.code, err)
		}
	}
}

var accepted = []struct {
	head, body string
	operation  Operation
	names      string // the tenant, the tasks and the addresses
}{
	{"GET " + CardPath, ``, GetCard, ""},
	{"POST /?A2A-Version=1.0", rpc("GetTask", `{"id":"a","tenant":"t","future":1}`), GetTask, "t a"},
	{"POST " + v1, rpc("GetTaskPushNotificationConfig", `{"task_id":"a","id":"c"}`), GetPush, "a"},
	{"POST ", rpc("tasks/pushNotificationConfig/get", `{"id":"a","pushNotificationConfigId":"c"}`), GetPush, "a"},
	{"POST ", rpc("tasks/pushNotificationConfig/set", `{"task_id":"a","push_notification_config":{"url":"u"}}`), CreatePush, "a u"},
	{"POST " + v1, rpc("SendMessage", send(`,"taskId":"a","referenceTaskIds":["b","c"]`, `,"configuration":{"pushNotificationConfig":{"url":"u"}}`)), Send, "a b c u"},
	{"POST /t/message:stream" + v1, send(`,"taskId":null,"metadata":{"task_id":"x"}`, `,"tenant":"t"`), SendStreaming, "t"},
	{"POST /tasks/urn%3Aa%3Acancel" + v1, ``, CancelTask, "urn:a"},
	{"GET /tasks/a:subscribe" + v1, ``, Subscribe, "a"},
	{"GET /t/tasks?contextId=c" + v1, ``, ListTasks, "t"},
	{"POST /v1/tasks/a/pushNotificationConfigs", `{"name":"tasks/a/pushNotificationConfigs/c","pushNotificationConfig":{"url":"u"}}`, CreatePush, "a u"},
}

func TestWhatARequestNames(t *testing.T) {
	for _, c := range accepted {
		r, err := Parse(written(c.head, c.body), base)
		names := strings.TrimSpace(strings.Join(slices.Concat([]string{r.Tenant}, r.Tasks(), r.Push), " "))
		if err != nil || r.Operation != c.operation || names != c.names {
			t.Errorf("%q %s: got %s of %q, %v", c.head, c.body, r.Operation, names, err)
		}
	}
}

func TestTheDigestCoversWhatSelectsBehaviour(t *testing.T) {
	canonical := func(head, body string) string { return string(must(Parse(written(head, body), base)).Canonical()) }
	seen := map[string]bool{}
	for _, head := range []string{
		"GET /tasks/a" + v1, "GET /tasks/b" + v1, "GET /t/tasks/a" + v1, "GET /v1/tasks/a", "GET /tasks/a?historyLength=1" + v1, "GET /tasks/a:subscribe" + v1,
		"GET /tasks/a/pushNotificationConfigs/c" + v1, "DELETE /tasks/a/pushNotificationConfigs/c" + v1, "GET /tasks/a/pushNotificationConfigs/d" + v1,
		"GET /tasks/a\nA2A-Extensions: x" + v1, "GET /tasks/a\nA2A-Extensions: x\nA2A-Extensions: y" + v1, "GET /tasks/a\nX-A2A-Extensions: x" + v1,
	} {
		if c := canonical(head, ""); seen[c] {
			t.Errorf("%q has the digest of another request", head)
		} else {
			seen[c] = true
		}
	}
	if canonical("POST "+v1, rpc("GetTask", `{"id":"a","historyLength":1.0}`)) !=
		canonical("POST /?A2A-Version=1.0\nTraceparent: x", `{"params":{"historyLength":1,"id":"a"},"method":"GetTask","id":"other","jsonrpc":"2.0"}`) {
		t.Error("one request has two digests")
	}
	if header := must(Parse(written("GET /tasks/a\nAuthorization: x\nCookie: y"+v1, ""), base)).To("/").Header; len(header) != 1 {
		t.Errorf("%v moves on", header)
	}
}

// FuzzParse checks that the next hop reads what this one read, and that each refusal can be recognised.
func FuzzParse(f *testing.F) {
	for _, c := range refused {
		f.Add(c.head, c.body)
	}
	for _, c := range accepted {
		f.Add(c.head, c.body)
	}
	f.Fuzz(func(t *testing.T, head, body string) {
		r, err := Parse(written(head, body), base)
		if err != nil {
			if ReadRefusal(must(io.ReadAll(r.Refuse(err).Body))) == nil {
				t.Fatalf("%v is not recognised", err)
			}
			return
		}
		if call, err := strictjson.Parse(r.Canonical()); err == nil && !bytes.Equal(det.Canonical(call.Get("method").Text(), call.Get("params")), r.Canonical()) {
			t.Fatalf("the gateway would approve another digest than that of %s", r.Canonical())
		}
		next, err := Parse(r.To("/a2a"), "/a2a")
		if err != nil || !bytes.Equal(next.Canonical(), r.Canonical()) || !slices.Equal(next.Tasks(), r.Tasks()) || !r.Arguments().Exists() {
			t.Fatalf("%s became %s: %v", r.Canonical(), next.Canonical(), err)
		}
		reduced, err := r.Reduce(Limits{Kinds: []string{TextPart, DataPart, FilePart, URLPart}, MediaTypes: []string{"*/*"}, MaxBytes: 1 << 20})
		if err == nil && (len(reduced.References) > 0 || reduced.Task != r.Task || !bytes.Equal(reduced.Arguments().Get("parts").Raw(), r.Arguments().Get("parts").Raw())) {
			t.Fatalf("%s was reduced to %s", r.Canonical(), reduced.Canonical())
		}
	})
}

func TestARepeatMayDifferOnlyInItsIDsAndMetadata(t *testing.T) {
	const params = `{"metadata":{"try":1},"message":{"messageId":"m","contextId":"c","metadata":{"at":1},"parts":[{"text":"a"}]}}`
	first := must(Parse(written("POST "+v1, rpc("SendMessage", params)), base))
	for _, c := range []struct {
		old, with            string
		sameDigest, isRepeat bool
	}{
		{`"m"`, `"n"`, true, true}, {`"try":1`, `"try":2`, false, true}, {`"at":1`, `"at":2`, false, true},
		{`"a"`, `"b"`, false, false}, {`"c"`, `"d"`, false, false},
	} {
		r := must(Parse(written("POST "+v1, rpc("SendMessage", strings.Replace(params, c.old, c.with, 1))), base))
		if bytes.Equal(r.Canonical(), first.Canonical()) != c.sameDigest || (r.Fingerprint() == first.Fingerprint()) != c.isRepeat {
			t.Errorf("%+v does not hold", c)
		}
	}
}
