package egress

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/go-json-experiment/json"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

// The two tools of /mcp.
const (
	FindTools = "find_tools"
	CallTool  = "call_tool"
)

const findToolsDefinition = `{"name":"find_tools",
"description":"Find tools for a task. Say in plain words what you need; the best matches come first, each with its input schema. The verdict is match (the first one fits), ambiguous (read them and choose) or none (nothing fits: do not call any).",
"inputSchema":{"type":"object","required":["intent"],"additionalProperties":false,"properties":{
"intent":{"type":"string","description":"What you need to do, in one sentence."},
"limit":{"type":"integer","minimum":1,"maximum":50,"description":"How many matches to return. The default is 5."}}},
"annotations":{"readOnlyHint":true,"openWorldHint":false}}`

const callToolDefinition = `{"name":"call_tool",
"description":"Call a tool that find_tools returned.",
"inputSchema":{"type":"object","required":["capability"],"additionalProperties":false,"properties":{
"capability":{"type":"string","description":"The match's capability, as node/name."},
"arguments":{"type":"object","additionalProperties":true,"description":"Arguments that fit the match's input_schema."},
"idempotency_key":{"type":"string","description":"Any unique text. Repeat it when you retry this same call, and the call runs at most once."},
"purpose":{"type":"string","description":"Why you are calling, for the audit log. Leave out personal data."}}}}`

// meshTools are two tools, whatever the size of the mesh.
type meshTools struct{ *Egress }

func (meshTools) instructions() string {
	return "Use find_tools to say what you need, then call_tool with a capability that it returns."
}

func (meshTools) list(context.Context, bool) ([][]byte, error) {
	return [][]byte{jsonrpc.AppendLine(nil, []byte(findToolsDefinition)), jsonrpc.AppendLine(nil, []byte(callToolDefinition))}, nil
}

// call gives refusals as tool results, which a model gets to read.
func (t meshTools) call(ctx context.Context, r request) (resp *hop.Response, err error) {
	switch r.Name {
	case FindTools:
		resp, err = t.find(ctx, r)
	case CallTool:
		resp, err = t.callTool(ctx, r)
	default:
		return nil, wire.Refuse(wire.NotFound, "this endpoint has only %s and %s; call other tools through %[2]s", FindTools, CallTool)
	}
	if refusal, ok := errors.AsType[*wire.Refusal](err); ok {
		return r.Answer(refusalResult(refusal)), nil
	}
	return resp, err
}

func (t meshTools) find(ctx context.Context, r request) (*hop.Response, error) {
	arguments := r.Arguments()
	if err := checkArguments(arguments, "intent", map[string]strictjson.Kind{"intent": strictjson.String, "limit": strictjson.Number}); err != nil {
		return nil, err
	}
	query := wire.DiscoverRequest{Intent: arguments.Get("intent").Text(), Channels: t.Channels, Without: t.without(r.parents)}
	if limit := arguments.Get("limit"); limit.Kind() == strictjson.Number {
		var err error
		if query.Limit, err = strconv.Atoi(jsonrpc.Key(limit.Raw())); err != nil {
			return nil, wire.Refuse(wire.InvalidArguments, "limit must be a whole number")
		}
	}
	var found wire.Discovery
	span := t.startSpan(r.trace, "")
	defer span.End()
	span.CallsTool(FindTools)
	if err := t.ask(span.In(ctx), wire.PathDiscover, query, &found); err != nil {
		span.Refused(err)
		return nil, err
	}
	structured, err := json.Marshal(found)
	return r.Answer(toolResult(string(structured)).With("structuredContent", structured)), err
}

func (t meshTools) callTool(ctx context.Context, r request) (*hop.Response, error) {
	arguments := r.Arguments()
	if err := checkArguments(arguments, "capability", map[string]strictjson.Kind{
		"capability": strictjson.String, "arguments": strictjson.Object, "idempotency_key": strictjson.String, "purpose": strictjson.String,
	}); err != nil {
		return nil, err
	}
	capability, err := wire.ParseCapability(arguments.Get("capability").Text())
	if err != nil {
		return nil, wire.Refuse(wire.InvalidArguments, "%v", err)
	}
	d := r.callOf(capability.String(), cmp.Or(arguments.Get("idempotency_key").Text(), r.http.Header.Get(IdempotencyHeader)))
	d.Purpose = cmp.Or(arguments.Get("purpose").Text(), d.Purpose)
	return t.relay(ctx, &call{delivery: d, first: r, name: capability.Name, arguments: arguments.Get("arguments"), errorsAsResults: true})
}

// checkArguments refuses unknown arguments, because a misspelt idempotency_key
// or a tool's own argument at the top level would otherwise vanish.
func checkArguments(arguments strictjson.Value, required string, kinds map[string]strictjson.Kind) error {
	kindNames := [...]string{strictjson.String: "a string", strictjson.Number: "a number", strictjson.Object: "an object"}
	for name, value := range arguments.Members() {
		switch kind, known := kinds[name]; {
		case !known:
			return wire.Refuse(wire.InvalidArguments, "there is no argument %.80q here; a tool's own arguments go inside %s's \"arguments\"", name, CallTool)
		case value.Kind() != kind && value.Kind() != strictjson.Null:
			return wire.Refuse(wire.InvalidArguments, "%s must be %s", name, kindNames[kind])
		}
	}
	if arguments.Get(required).Text() == "" {
		return wire.Refuse(wire.InvalidArguments, "%s is required", required)
	}
	return nil
}

func toolResult(text string) jsonrpc.Object {
	return jsonrpc.Object{}.With("content", jsonrpc.Array(textBlock(text)))
}

func textBlock(text string) []byte {
	return jsonrpc.Object{}.WithText("type", "text").WithText("text", text).JSON()
}

func errorResult(text string) jsonrpc.Object { return toolResult(text).With("isError", []byte("true")) }

func refusalResult(r *wire.Refusal) jsonrpc.Object {
	return mcp.ToolRefusal(r).With("structuredContent", jsonrpc.Object{}.With("error", mcp.RefusalJSON(r)).JSON())
}
