package mcp

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
)

const modernMeta = `"_meta":{"` + VersionKey + `":"` + Modern + `"}`

func callWith(params string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{` + params + `}}`
}

var messages = []struct {
	body    string
	class   Class
	problem string
}{
	{callWith(`"name":"a","arguments":{"Name":1}`), Call, ""},
	{callWith(`"name":"a","arguments":null,` + modernMeta), Call, ""},
	{`{"jsonrpc":"2.0","id":0,"method":"tools/list"}`, List, ""},
	{`{"jsonrpc":"2.0","method":"notifications/initialized"}`, Plumbing, ""},
	{`{"jsonrpc":"2.0","id":"s","result":{}}`, Plumbing, ""},
	{`{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true,"taskIds":[ ]}}}`, Access, ""},
	{`{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen","params":{"notifications":{"resourceSubscriptions":["a:b"]}}}`, Access, ""},
	{`{"jsonrpc":"2.0","id":1,"method":"resources/read","params":{"uri":"a:b"}}`, Access, ""},
	{`{"jsonrpc":"2.0","id":1,"method":"tasks/get","params":{"taskId":"a"}}`, Access, ""},
	{`{"jsonrpc":"2.0","id":1,"method":"Tools/Call"}`, Unknown, ""},

	{body: "", problem: "not strict JSON"},
	{body: callWith(`"name":"a","name":"b"`), problem: "not strict JSON"},
	{body: callWith(`"name":"a"`) + "{}", problem: "not strict JSON"},
	{body: "[" + callWith(`"name":"a"`) + "]", problem: "batches"},
	{body: `{"id":1,"method":"ping"}`, problem: `"jsonrpc":"2.0"`},
	{body: `{"jsonrpc":"2.0","id":null,"method":"ping"}`, problem: "the id must be"},
	{body: `{"jsonrpc":"2.0","id":1,"method":"tools/call","result":{}}`, problem: "either a method"},
	{body: `{"jsonrpc":"2.0","id":1,"method":7}`, problem: "either a method"},
	{body: `{"jsonrpc":"2.0","id":1,"method":"ping","params":[]}`, problem: "must be objects"},
	{body: `{"jsonrpc":"2.0","id":1,"result":{},"Method":"tools/call"}`, problem: "only in case"},
	{body: callWith(`"name":"a","Name":"b"`), problem: "only in case"},
	{body: callWith(`"name":"a","argumentſ":{}`), problem: "only in case"},
	{body: callWith(`"name":"a","_meta":{"` + VersionKey + `":7}`), problem: "must be a string"},
	{body: `{"jsonrpc":"2.0","method":"tools/call","params":{"name":"a"}}`, problem: "needs an id"},
	{body: callWith(`"name":7`), problem: "needs params.name"},
	{body: callWith(`"name":"a","arguments":"{}"`), problem: "arguments must be an object"},
}

func TestParse(t *testing.T) {
	for _, c := range messages {
		m, err := Parse([]byte(c.body))
		if c.problem == "" && (err != nil || m.Class() != c.class) || c.problem != "" && (err == nil || !strings.Contains(err.Error(), c.problem)) {
			t.Errorf("%s: got class %d, %v; want %d, %q", c.body, m.Class(), err, c.class, c.problem)
		}
	}
}

// FuzzParse holds Parse against encoding/json, which ignores case and lets the last key win.
func FuzzParse(f *testing.F) {
	for _, c := range messages {
		f.Add([]byte(c.body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		m, err := Parse(body)
		if err != nil {
			answer, _ := hop.ReadAll(m.Refuse(err), 1<<20)
			if parsed, _ := strictjson.Parse(answer); RefusalIn(parsed) == nil {
				t.Fatalf("the refusal cannot be read: %s", answer)
			}
			return
		}
		var lenient struct {
			ID     json.RawMessage
			Method string
			Params struct{ Name, Arguments json.RawMessage }
		}
		if err := json.Unmarshal(body, &lenient); err != nil {
			t.Fatal(err)
		}
		if lenient.Method != m.Method || !bytes.Equal(lenient.ID, m.ID) ||
			!bytes.Equal(lenient.Params.Name, m.Params.Get("name").Raw()) || !bytes.Equal(lenient.Params.Arguments, m.Arguments().Raw()) {
			t.Fatalf("another parser reads %s", lenient)
		}
	})
}

func headerOf(lines string) (header hop.Header) {
	for line := range strings.SplitSeq(lines, "|") {
		name, value, _ := strings.Cut(line, ": ")
		header = append(header, hop.Field{Name: name, Value: value})
	}
	return header
}

func TestHeadersMustAgreeWithTheBody(t *testing.T) {
	const posted = "Content-Type: " + JSON
	const versioned = posted + "|mcp-protocol-version: " + Modern
	legacy, modern := callWith(`"name":"é"`), callWith(`"name":"é",`+modernMeta)
	for _, c := range []struct {
		method, header, body string
		status, code         int
	}{
		{"POST", posted + "; charset=UTF-8", legacy, 0, 0},
		{"POST", versioned + "|Mcp-Method: tools/call|Mcp-Name: =?base64?w6k=?=", modern, 0, 0},
		{"DELETE", "Mcp-Session-Id: a", "", 0, 0},
		{"POST", posted + "|Mcp-Method: ping", legacy, 400, jsonrpc.CodeHeaderMismatch},
		{"POST", posted + "|Mcp-Name: b", legacy, 400, jsonrpc.CodeHeaderMismatch},
		{"POST", posted + "|Mcp-Session-Id: a|mcp-session-id: b", legacy, 400, jsonrpc.CodeHeaderMismatch},
		{"POST", posted + "|Mcp-Method: tools/call|Mcp-Name: é", modern, 400, jsonrpc.CodeHeaderMismatch},
		{"POST", versioned + "|Mcp-Name: é", modern, 400, jsonrpc.CodeHeaderMismatch},
		{"POST", versioned + "|Mcp-Method: tools/call", modern, 400, jsonrpc.CodeHeaderMismatch},
		{"POST", versioned, legacy, 400, jsonrpc.CodeInvalidParams},
		{"POST", posted, "{", 400, jsonrpc.CodeParse},
		{"POST", posted, callWith(`"name":"a","name":"b"`), 200, CodeRefused},
		{"POST", posted + "; charset=utf-16", legacy, 415, jsonrpc.CodeInvalidRequest},
		{"POST", "Content-Type: text/plain", legacy, 415, jsonrpc.CodeInvalidRequest},
		{"GET", posted, legacy, 400, jsonrpc.CodeInvalidRequest},
		{"PUT", posted, legacy, 405, jsonrpc.CodeInvalidRequest},
	} {
		var status int
		var answer struct{ Error struct{ Code int } }
		m, err := ParseRequest(&hop.Request{Method: c.method, Header: headerOf(c.header), Body: []byte(c.body)})
		if err != nil {
			resp := m.Refuse(err)
			body, _ := hop.ReadAll(resp, 1<<20)
			status, _ = resp.Status, json.Unmarshal(body, &answer)
		}
		if status != c.status || answer.Error.Code != c.code {
			t.Errorf("%s %s: got %d, %d (%v); want %d, %d", c.method, c.header, status, answer.Error.Code, err, c.status, c.code)
		}
	}
}

func TestOnlyKnownHeadersMoveOn(t *testing.T) {
	out := Forward(&hop.Request{Method: http.MethodPost, Header: headerOf("Authorization: a|Cookie: b|Irca-Caller: c|X-Tenant: d|mcp-param-x: e|traceparent: f")})
	resp := &hop.Response{Header: headerOf("Set-Cookie: a|" + RefusalHeader + ": b|WWW-Authenticate: c|Mcp-Session-Id: d")}
	TrimResponse(resp)
	var names []string
	for _, f := range append(out.Header, resp.Header...) {
		names = append(names, f.Name)
	}
	if got := strings.Join(names, " "); got != "mcp-param-x traceparent Content-Type Mcp-Session-Id" {
		t.Errorf("got %s", got)
	}
}

func FuzzHeaderValuesSurvive(f *testing.F) {
	for _, seed := range []string{"a", " a", "é", "a\r\nb: c", "=?base64?YQ==?=", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		if sent := encodeHeader(value); strings.ContainsAny(sent, "\r\n\x00") || decodeHeader(strings.TrimSpace(sent)) != value {
			t.Fatalf("it was sent as %q", sent)
		}
	})
}

func TestMirrors(t *testing.T) {
	schema, _ := strictjson.Parse([]byte(`{"properties":{"s":{"x-mcp-header":"S"},"bad":{"x-mcp-header":"a b"},"absent":{"x-mcp-header":"A"},
		"o":{"properties":{"n":{"x-mcp-header":"N"},"b":{"x-mcp-header":"B"}}}}}`))
	arguments, _ := strictjson.Parse([]byte(`{"s":"é","bad":"x","o":{"n":9007199254740993,"b":true}}`))
	mirrors := Mirrors(schema)
	var set hop.Header
	SetMirrors(&set, mirrors, arguments)
	if len(set) != 3 || set.Get("Mcp-Param-N") != "9007199254740993" || CheckMirrors(set, mirrors, arguments) != nil {
		t.Errorf("got %v", set)
	}
	for header, agrees := range map[string]bool{
		"mcp-param-n: 9007199254740993.0": true, "Mcp-Param-Other: x": true,
		"Mcp-Param-N: 9007199254740992": false, "Mcp-Param-S: e": false, "Mcp-Param-B: True": false, "Mcp-Param-A: ": false,
	} {
		if err := CheckMirrors(headerOf(header), mirrors, arguments); (err == nil) != agrees {
			t.Errorf("%s: got %v", header, err)
		}
	}
}
