package a2a

import (
	"crypto/sha256"
	"maps"
	"slices"
	"strings"

	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/sidecar/mcp"
)

// Canonical returns the bytes that a DET's digest covers, as det.Canonical would write them. They are also
// what an approver is shown and what the gateway discloses from, so they have the Arguments beside the request.
func (r *Request) Canonical() []byte {
	members := map[string][]byte{"request": r.written(r.content())}
	for name, value := range r.Arguments().Members() {
		members[name] = value.AppendCanonical(nil)
	}
	var params jsonrpc.Object
	for _, name := range slices.Sorted(maps.Keys(members)) {
		params = params.With(name, members[name])
	}
	return jsonrpc.Object{}.WithText("method", "a2a/"+string(r.Operation)).With("params", params.JSON()).JSON()
}

// Fingerprint is equal for a request and its repeat. It leaves metadata out,
// because clients put something new there at each retry.
func (r *Request) Fingerprint() [sha256.Size]byte {
	return sha256.Sum256(r.written(r.content("metadata")))
}

// content returns the parameters without some keys of theirs and of the message's. It never has the
// messageId, which is the call's idempotency key and no more a part of it than any other key is.
func (r *Request) content(without ...string) strictjson.Value {
	if !r.Operation.IsSend() {
		return r.Params
	}
	message := omit(r.Params.Get("message"), append(without, "messageId")...)
	return parsed(omit(r.Params, append(without, "message")...).With("message", message.JSON()))
}

// written returns all that To sends on with params, but for the JSON-RPC id, the trace and the
// choice of media type. The keys are in canonical order.
func (r *Request) written(params strictjson.Value) []byte {
	var extensions []string
	for _, name := range extensionsHeaders {
		for _, f := range only(r.header, name) {
			extensions = append(extensions, name+": "+f.Value)
		}
	}
	return jsonrpc.Object{}.WithText("a2a", r.Version).WithText("binding", r.Binding).With("extensions", mcp.Strings(extensions)).
		WithText("operation", string(r.Operation)).With("params", params.AppendCanonical(nil)).WithText("path", r.path).JSON()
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
func (r *Request) Arguments() strictjson.Value {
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
