package a2a

import (
	"crypto/sha256"
	"slices"
	"strings"

	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/sidecar/mcp"
)

// Canonical returns the bytes that a DET's digest covers, as det.Canonical would write them. They are also
// what an approver is shown and what the gateway discloses from, so they have the Arguments beside the request.
func (r *Request) Canonical() []byte {
	arguments := r.Arguments()
	return strictjson.AppendObject(make([]byte, 0, len(arguments.Raw())+len(r.Params.Raw())+frameSize), []member{
		textMember("method", "a2a/"+string(r.Operation)),
		{Name: "params", Members: append(membersOf(arguments), member{Name: "request", Members: r.written()})},
	})
}

// frameSize is enough for what is written around the parameters, unless there are extensions.
const frameSize = 256

// Fingerprint is equal for a request and its repeat. It leaves metadata out,
// because clients put something new there at each retry.
func (r *Request) Fingerprint() [sha256.Size]byte {
	return sha256.Sum256(strictjson.AppendObject(make([]byte, 0, len(r.Params.Raw())+frameSize), r.written("metadata")))
}

// written returns all that To sends on, but for the JSON-RPC id, the trace and the choice of media
// type. A send is without some keys of its parameters and of its message. It never has the
// messageId, which is the call's idempotency key and no more a part of it than any other key is.
func (r *Request) written(without ...string) []member {
	var extensions []string
	for _, name := range extensionsHeaders {
		for _, f := range only(r.header, name) {
			extensions = append(extensions, name+": "+f.Value)
		}
	}
	list, _ := strictjson.Parse(mcp.Strings(extensions)) // which are quoted there
	members := []member{
		textMember("a2a", r.Version), textMember("binding", r.Binding), {Name: "extensions", Value: list},
		textMember("operation", string(r.Operation)), textMember("path", r.path),
	}
	switch {
	case r.Operation.IsSend():
		message := member{Name: "message", Members: membersOf(r.Params.Get("message"), append(without, "messageId")...)}
		return append(members, member{Name: "params", Members: append(membersOf(r.Params, append(without, "message")...), message)})
	case r.Params.Exists():
		return append(members, member{Name: "params", Value: r.Params})
	}
	return members
}

type member = strictjson.Member

func textMember(name, text string) member {
	return member{Name: name, Value: strictjson.StringValue(text)}
}

func membersOf(v strictjson.Value, without ...string) (members []member) {
	for name, value := range v.Members() {
		if !slices.Contains(without, name) {
			members = append(members, member{Name: name, Value: value})
		}
	}
	return members
}

// Arguments returns what a policy's rules read. It is the same in every form,
// and for a send whether it streams or not, so that no choice of those evades a rule:
//
//	operation                   as in 1.0
//	task_id, context_id         "" if none
//	message                     the text parts, joined by line breaks
//	data                        the data part, or an array if there are several
//	parts                       of {kind, media_type, and text, data or url}
//	reference_task_ids, push    arrays of strings
//	metadata, request_metadata  of the message and of the request, if they have any
func (r *Request) Arguments() strictjson.Value { return r.arguments() }

func (r *Request) writeArguments() strictjson.Value {
	operation := r.Operation
	if operation.IsSend() {
		operation = Send
	}
	var texts []string
	var parts, data [][]byte
	for _, p := range r.parts {
		o := jsonrpc.Object{}.WithText("kind", p.kind).WithText("media_type", p.media())
		if p.kind != FilePart {
			o = o.With(p.kind, p.content.Raw())
		}
		if parts = append(parts, o.JSON()); p.kind == TextPart {
			texts = append(texts, p.content.Text())
		} else if p.kind == DataPart {
			data = append(data, p.content.Raw())
		}
	}
	return parsed(jsonrpc.Object{}.WithText("operation", string(operation)).WithText("task_id", r.Task).WithText("context_id", r.Context).
		WithText("message", strings.Join(texts, "\n")).With("data", oneOrMany(data)).With("parts", jsonrpc.Array(parts...)).
		With("reference_task_ids", mcp.Strings(r.References)).With("push", mcp.Strings(r.Push)).
		With("metadata", r.Params.Get("message").Get("metadata").Raw()).With("request_metadata", r.Params.Get("metadata").Raw()))
}

func oneOrMany(values [][]byte) []byte {
	switch len(values) {
	case 0:
		return nil
	case 1:
		return values[0]
	}
	return jsonrpc.Array(values...)
}
