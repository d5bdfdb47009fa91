// Package chain ties the calls that a server makes to the call that it serves.
//
// An ingress keeps each call's DET in a Table, and hands the server W3C trace
// context in its place. When that comes back on a request to the egress, the
// egress finds the DET, and the gateway mints the new call's against it.
package chain

import (
	"slices"
	"strings"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
)

// The names of trace context, in HTTP headers and in MCP's _meta.
const (
	ParentKey = "traceparent"
	StateKey  = "tracestate"
)

const (
	// vendor starts our member of tracestate, INSTANCE.SPAN, which outlasts a tracer's change of the span id.
	vendor = "irca="

	// The limits of W3C Trace Context.
	maxMembers, maxMemberSize = 32, 256 + 1 + 256
)

// A Context is W3C trace context. The zero Context is none.
type Context struct {
	TraceID, SpanID, Flags string
	State                  string // as it came
}

// Read returns the trace context of a request, which may share its memory. That in
// meta, MCP's params._meta, goes first: a header may be the whole connection's.
func Read(header hop.Header, meta strictjson.Value) Context {
	c, inHeader := parse(meta.Get(ParentKey).Text()), parse(header.Get(ParentKey))
	if c.TraceID == "" {
		c = inHeader
	} else {
		c.State = meta.Get(StateKey).Text()
	}
	if c.TraceID != "" && c.State == "" && c.TraceID == inHeader.TraceID {
		var lines []string
		for _, f := range header {
			if f.Is(StateKey) {
				lines = append(lines, f.Value)
			}
		}
		c.State = strings.Join(lines, ",")
	}
	return c
}

func parse(traceparent string) Context {
	if traceparent == "" {
		return Context{}
	}
	f := strings.SplitN(traceparent, "-", 5) // a later version may have more fields
	if len(f) < 4 || !wire.IsHex(f[0], 2) || f[0] == "ff" || f[0] == "00" && len(f) > 4 || !isID(f[1], 32) || !isID(f[2], 16) || !wire.IsHex(f[3], 2) {
		return Context{}
	}
	return Context{TraceID: f[1], SpanID: f[2], Flags: f[3]}
}

func isID(s string, digits int) bool { return wire.IsHex(s, digits) && strings.Trim(s, "0") != "" }

// Traceparent returns c as the header has it.
func (c Context) Traceparent() string { return "00-" + c.TraceID + "-" + c.SpanID + "-" + c.Flags }

// mark returns what our member of tracestate names, if there is one.
func (c Context) mark() (instance, span string) {
	for member := range strings.SplitSeq(c.State, ",") {
		if value, ok := strings.CutPrefix(strings.TrimSpace(member), vendor); ok {
			instance, span, _ = strings.Cut(value, ".")
			break
		}
	}
	return instance, span
}

// marked returns c's tracestate with our member first, and without any that a header could not hold.
func (c Context) marked(instance string) string {
	members := []string{vendor + instance + "." + c.SpanID}
	for member := range strings.SplitSeq(c.State, ",") {
		member = strings.TrimSpace(member)
		printable := !strings.ContainsFunc(member, func(r rune) bool { return r < ' ' || r > '~' })
		if printable && strings.Contains(member, "=") && len(member) <= maxMemberSize && !strings.HasPrefix(member, vendor) {
			if members = append(members, member); len(members) == maxMembers {
				break
			}
		}
	}
	return strings.Join(members, ",")
}

// SetHeader replaces the trace context in header with c, which Table.Enter or a span has made.
func (c Context) SetHeader(header *hop.Header) {
	header.Delete(ParentKey)
	header.Delete(StateKey)
	*header = append(*header, hop.Field{Name: "Traceparent", Value: c.Traceparent()})
	if c.State != "" {
		*header = append(*header, hop.Field{Name: "Tracestate", Value: c.State})
	}
}

// InMeta returns an MCP request, whose params are given, with c in its _meta.
// Every byte outside _meta stays as it is.
func (c Context) InMeta(body []byte, params strictjson.Value) []byte {
	if params.Kind() != strictjson.Object {
		return body
	}
	old := params.Get("_meta")
	meta := untraced(old).WithText(ParentKey, c.Traceparent())
	if c.State != "" {
		meta = meta.WithText(StateKey, c.State)
	}
	text := meta.JSON()
	if old.Exists() {
		start, end := old.Span()
		return slices.Concat(body[:start], text, body[end:])
	}
	member := `"_meta":`
	for range params.Members() {
		member = "," + member
		break
	}
	_, end := params.Span()
	return slices.Concat(body[:end-1], []byte(member), text, body[end-1:])
}

// Drop takes the trace context out of a request's header and its _meta.
func Drop(req *hop.Request) {
	req.Header.Delete(ParentKey)
	req.Header.Delete(StateKey)
	root, _ := strictjson.Parse(req.Body) // it has been parsed before, or is empty
	if old := root.Get("params").Get("_meta"); old.Get(ParentKey).Exists() || old.Get(StateKey).Exists() {
		start, end := old.Span()
		req.Body = slices.Concat(req.Body[:start], untraced(old).JSON(), req.Body[end:])
	}
}

func untraced(meta strictjson.Value) (rest jsonrpc.Object) {
	for name, value := range meta.Members() {
		if name != ParentKey && name != StateKey {
			rest = rest.With(name, value.Raw())
		}
	}
	return rest
}
