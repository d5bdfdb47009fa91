package egress

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"irca/identity/det"
	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

// A call is a tools/call that the egress makes on its client's behalf, to a
// server that may be of the other era. Argument and result bytes are not touched.
type call struct {
	client          request
	name            string
	arguments       strictjson.Value
	errorsAsResults bool // so that a model gets to read them
	keyed           bool // the client gave an idempotency key

	// Of the attempt under way.
	ctx      context.Context
	server   *conversation
	id       []byte
	isWrite  bool
	upstream *hop.Response
	reader   *mcp.Reader
	answered bool
	unread   []byte // of the stream to the client
}

// params returns all that selects behaviour, which is the same in both eras.
func (c *call) params() jsonrpc.Object {
	arguments := []byte("{}")
	if c.arguments.Kind() == strictjson.Object {
		arguments = c.arguments.Raw()
	}
	return jsonrpc.Object{}.WithText("name", c.name).With("arguments", arguments).
		With("inputResponses", c.client.Params.Get("inputResponses").Raw()).
		With("requestState", c.client.Params.Get("requestState").Raw())
}

// relay makes the call. It answers with plain JSON unless progress comes first.
func (e *Egress) relay(ctx context.Context, d delivery, c *call) (resp *hop.Response, err error) {
	c.ctx, c.keyed = ctx, d.IdempotencyKey != ""
	d.canonical = func() []byte {
		params, _ := strictjson.Parse(c.params().JSON()) // made of values that have been parsed
		return det.Canonical(mcp.MethodCallTool, params)
	}
	var mismatch error
	err = e.deliver(ctx, d, func(l link) error {
		// The client's own headers go no further, but one that contradicts its argument is a fault.
		if mismatch = mcp.CheckMirrors(c.client.http.Header, l.Mirrors, c.arguments); mismatch != nil {
			return mismatch
		}
		if err := e.start(c, l); err != nil {
			return err
		}
		first, err := c.next()
		if err == nil && !c.answered {
			c.unread = event(first)
			resp = &hop.Response{Status: http.StatusOK, Length: -1, Body: c, Header: hop.Header{
				{Name: "Content-Type", Value: mcp.EventStream}, {Name: "Cache-Control", Value: "no-cache"}, {Name: "X-Accel-Buffering", Value: "no"},
			}}
			return nil
		}
		resp = hop.Reply(http.StatusOK, mcp.JSON, first)
		c.Close()
		return err
	})
	if mismatch != nil && wire.IsRefusal(err, wire.Malformed) {
		return nil, mismatch // with the status and the code that MCP prescribes
	}
	return resp, err
}

func (e *Egress) start(c *call, l link) (err error) {
	if c.server, err = e.converse(c.ctx, l.Target); err != nil {
		return err
	}
	c.id, c.isWrite = c.server.NextID(), l.Effect != wire.Read
	req := c.request(l.Mirrors)
	if c.upstream, err = l.Do(c.ctx, req); err != nil {
		c.cancelUpstream()
		return err
	}
	if mcp.SessionLost(req, c.upstream) {
		c.upstream.Body.Close()
		e.sessions.forget(c.server)
		return errAgain
	}
	c.reader = mcp.NewReader(c.upstream)
	return nil
}

func (c *call) request(mirrors []wire.Mirror) *hop.Request {
	theirs := c.client.Meta()
	var meta, capabilities jsonrpc.Object
	for _, key := range []string{"traceparent", "tracestate", "baggage"} {
		meta = meta.With(key, theirs.Get(key).Raw())
	}
	if theirs.Get("progressToken").Exists() {
		meta = meta.With("progressToken", c.id) // the client's own need not be unique in a shared session
	}
	for _, key := range []string{"elicitation", "sampling", "roots"} { // which a modern server asks for in its result
		capabilities = capabilities.With(key, theirs.Get(mcp.CapabilitiesKey).Get(key).Raw())
	}
	req := c.server.Request(&mcp.Message{ID: c.id, Method: mcp.MethodCallTool, Name: c.name}, c.params(), meta, capabilities.JSON())
	for _, f := range c.client.http.Header {
		if f.Is("Traceparent") || f.Is("Tracestate") || f.Is("Baggage") {
			req.Header = append(req.Header, f)
		}
	}
	if mcp.IsModern(c.server.Version) {
		mcp.SetMirrors(&req.Header, mirrors, c.arguments)
	}
	return req
}

// next returns the next message for the client: progress, or the answer.
func (c *call) next() ([]byte, error) {
	for {
		frame, err := c.server.Next(c.ctx, c.server.plumbing, c.reader)
		switch token := c.client.Meta().Get("progressToken"); {
		case errors.Is(err, mcp.ErrMessageTooLarge):
			c.answered = true
			reason := wire.TooLarge
			if c.isWrite {
				reason = wire.OutcomeUnknown // any other says that the call had no effect
			}
			return c.failure(wire.Refuse(reason, "the call ran, but %v; use %s/NODE, which has no such limit", err, PathTools)), nil
		case errors.Is(err, io.EOF):
			return nil, fmt.Errorf("HTTP %d ended without an MCP answer", c.upstream.Status)
		case err != nil:
			return nil, err
		case frame.IsResponse:
			c.answered = true
			return c.answer(frame), nil
		case frame.Token.Exists() && token.Exists():
			return jsonrpc.AppendLine(nil, frame.Text, jsonrpc.Edit{At: frame.Token, With: token.Raw()}), nil
		}
	}
}

// answer puts the server's response in the client's terms.
func (c *call) answer(frame jsonrpc.Frame) []byte {
	body, modern := frame.At(frame.Body), c.client.Version != ""
	switch resultType := string(frame.At(frame.ResultType)); {
	case frame.IsError && c.errorsAsResults:
		return c.client.Result(errorResult("the tool's server answered with an error: " + string(body)))
	case !modern && resultType != "" && resultType != `"complete"`:
		return c.client.Result(errorResult("the tool asked for more input, which only a client of MCP " + mcp.Modern + " can give through this endpoint"))
	case modern && !frame.IsError && resultType == "" && bytes.HasPrefix(body, []byte("{")) && bytes.Contains(body, []byte(":")):
		tagged := jsonrpc.Edit{At: jsonrpc.Span{Start: frame.Body.Start, End: frame.Body.Start + 1}, With: []byte(`{"resultType":"complete",`)}
		return jsonrpc.AppendLine(nil, frame.Text, jsonrpc.Edit{At: frame.ID, With: c.client.ID}, tagged)
	}
	return jsonrpc.AppendLine(nil, frame.Text, jsonrpc.Edit{At: frame.ID, With: c.client.ID})
}

func (c *call) failure(refusal *wire.Refusal) []byte {
	if c.errorsAsResults {
		return c.client.Result(refusalResult(refusal))
	}
	return c.client.Refusal(refusal)
}

func event(message []byte) []byte {
	return slices.Concat([]byte("event: message\ndata: "), message, []byte("\n\n"))
}

// Read streams the call's messages as events.
func (c *call) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		if c.answered {
			return 0, io.EOF
		}
		message, err := c.next()
		if err != nil {
			refusal := wire.AsRefusal(err, wire.UpstreamUnavailable, "the answer broke off; try again")
			if c.isWrite {
				refusal = errInterrupted(err)
			}
			c.cancelUpstream()
			message, c.answered = c.failure(refusal), true
		}
		c.unread = event(message)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// Close ends the attempt.
func (c *call) Close() error {
	if !c.answered {
		c.cancelUpstream()
	}
	return c.upstream.Body.Close()
}

// cancelUpstream passes on the client's leaving, which a legacy server does not infer from a closed stream.
// A write with a key runs on, so that a retry gets its outcome.
func (c *call) cancelUpstream() {
	if c.ctx.Err() == nil || mcp.IsModern(c.server.Version) || c.isWrite && c.keyed {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), 2*time.Second)
	defer cancel()
	notice := jsonrpc.Request(nil, mcp.MethodCancelled, jsonrpc.Object{}.With("requestId", c.id).JSON())
	_ = c.server.Send(ctx, c.server.plumbing, notice) // cancellation is a hint
}
