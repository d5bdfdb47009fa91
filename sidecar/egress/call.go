package egress

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"irca/identity/det"
	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

// A call is a tools/call that the egress makes on its client's behalf. It runs by
// itself and turns what a server of either era says into events, which relay puts
// in the terms of the client's era.
type call struct {
	delivery        delivery
	first           request
	name            string
	arguments       strictjson.Value
	errorsAsResults bool // so that a model gets to read them

	egress *Egress
	client client
	token  []byte // for progress; the client's own need not be unique at the server
	ctx    context.Context
	cancel context.CancelFunc

	wrote bool // a round of a write has been answered

	events chan event
	heard  atomic.Bool   // the client has had an event of this round, so no retry could go unseen
	done   chan struct{} // closed when the next two are set
	answer jsonrpc.Frame
	err    error
}

// An event is a notification or a question.
type event struct {
	notice   jsonrpc.Frame
	question *question
}

// input is what a round adds to the call.
type input struct{ responses, state strictjson.Value }

func (c *call) user() string { return c.first.behalf.UserName() }

func (c *call) run() {
	defer close(c.done)
	defer c.cancel()
	in := input{c.first.Params.Get("inputResponses"), c.first.Params.Get("requestState")}
	for round := 1; ; round++ {
		c.answer, c.err = c.round(in)
		if c.err != nil && c.wrote && !wire.IsRefusal(c.err, wire.OutcomeUnknown) { // any other says that the call had no effect
			c.err = wire.Refuse(wire.OutcomeUnknown, "the call began, and could not go on after it asked for input; find out whether it took effect before you repeat it").Because(c.err.Error())
		}
		if c.err == nil && c.wrote {
			c.answer = disowned(c.answer)
		}
		if c.err != nil || c.client.isModern() || string(c.answer.At(c.answer.ResultType)) != `"input_required"` {
			return
		}
		var err error
		if in, err = c.gather(c.answer, round); err != nil {
			c.answer, _ = jsonrpc.Scan(c.first.Result(errorResult(err.Error())))
			return
		}
	}
}

// relayedKey takes the place of mcp.RefusalKey in a server's own result.
const relayedKey = "irca/relayed"

// disowned keeps the answer to a write that ran from saying, in the mesh's name, that it had no effect, as it
// would if the server returned a refusal that it was given. In such an answer, an ingress says only outcome_unknown.
func disowned(answer jsonrpc.Frame) jsonrpc.Frame {
	if !bytes.Contains(answer.Text, []byte("refusal")) {
		return answer
	}
	message, _ := strictjson.Parse(answer.Text) // what does not parse has no refusal
	if refusal := mcp.RefusalOf(message.Get("result")); refusal == nil || refusal.Reason == wire.OutcomeUnknown {
		return answer
	}
	meta := message.Get("result").Get("_meta")
	renamed := without(meta, mcp.RefusalKey, relayedKey).With(relayedKey, meta.Get(mcp.RefusalKey).Raw())
	answer, _ = jsonrpc.Scan(jsonrpc.AppendLine(nil, answer.Text, jsonrpc.Edit{At: jsonrpc.SpanOf(meta), With: renamed.JSON()}))
	return answer
}

// params returns all that selects behaviour, which is the same in both eras.
func (c *call) params(in input) jsonrpc.Object {
	return jsonrpc.Object{}.WithText("name", c.name).With("arguments", c.argumentsJSON()).With("inputResponses", in.responses.Raw()).With("requestState", in.state.Raw())
}

func (c *call) argumentsJSON() []byte {
	if c.arguments.Kind() != strictjson.Object {
		return []byte("{}")
	}
	return c.arguments.Raw()
}

func (c *call) round(in input) (answer jsonrpc.Frame, err error) {
	d := c.delivery
	d.arguments = c.arguments
	d.canonical = func() []byte { return det.CanonicalCall(c.name, c.arguments, in.responses, in.state) }
	c.heard.Store(false)
	var final error // which deliver may neither retry nor reword
	err = c.egress.deliver(c.ctx, d, func(l link) (err error) {
		// The client's own headers go no further, but one that contradicts its argument is a fault.
		if final = mcp.CheckMirrors(c.first.http.Header, l.Mirrors, c.arguments); final != nil {
			return final
		}
		answer, err = c.attempt(l, in)
		isWrite := l.Effect != wire.Read
		c.wrote = c.wrote || isWrite && err == nil
		switch {
		case errors.Is(err, mcp.ErrMessageTooLarge):
			reason := wire.TooLarge
			if isWrite {
				reason = wire.OutcomeUnknown // any other says that the call had no effect
			}
			final = wire.Refuse(reason, "the call ran, but %v; use %s/NODE, which has no such limit", err, PathTools)
		case err == nil || !c.heard.Load() || !brokeOff(err):
			return err
		case isWrite:
			final = errInterrupted(err)
		default:
			final = wire.AsRefusal(err, wire.UpstreamUnavailable, "the answer broke off; try again")
		}
		return nil
	})
	return answer, cmp.Or(final, err)
}

// attempt speaks to the server in the newest era that it knows.
func (c *call) attempt(l link, in input) (jsonrpc.Frame, error) {
	if l.Target.IsAgent() { // its card could not be read a moment ago
		return jsonrpc.Frame{}, hop.ErrNotSent
	}
	if slices.Contains(l.Target.Versions, mcp.Modern) {
		v := &conversation{Session: &mcp.Session{Version: mcp.Modern}}
		return c.exchange(l, v, c.request(v, v.NextID(), in, l.Mirrors))
	}
	if in.state.Exists() || in.responses.Exists() { // the server would ignore them, and start again
		return jsonrpc.Frame{}, errNotHeld(l.Effect)
	}
	v, err := c.egress.converse(c, l.Target)
	if err != nil {
		return jsonrpc.Frame{}, err
	}
	defer c.egress.leave(v, c)
	id := v.NextID()
	answer, err := c.exchange(l, v, c.request(v, id, in, nil))
	// A write with a key runs on, so that a retry gets its outcome.
	runsOn := l.Effect != wire.Read && c.delivery.IdempotencyKey != ""
	if err != nil && c.ctx.Err() != nil && !runsOn { // a legacy server infers nothing from a closed stream
		v.tell(jsonrpc.Request(nil, mcp.MethodCancelled, jsonrpc.Object{}.With("requestId", id).JSON()))
	}
	// A tool that may still be running must not put its questions to the seat's next client.
	if errors.Is(err, errAgain) || v.seat > 0 && err != nil && brokeOff(err) {
		c.egress.sessions.forget(v)
		if c.ctx.Err() != nil && !runsOn {
			v.hangUp(context.Background())
		} else if !errors.Is(err, errAgain) { // hanging up now could kill a write halfway
			time.AfterFunc(wire.RunOn, func() { v.hangUp(context.Background()) })
		}
	}
	return answer, err
}

func (c *call) exchange(l link, v *conversation, req *hop.Request) (jsonrpc.Frame, error) {
	resp, err := l.Do(c.ctx, req)
	if err != nil {
		return jsonrpc.Frame{}, err
	}
	defer resp.Body.Close()
	if mcp.SessionLost(req, resp) {
		return jsonrpc.Frame{}, errAgain
	}
	for reader := mcp.NewReader(resp); ; {
		frame, err := reader.Next()
		if errors.Is(err, io.EOF) {
			err = fmt.Errorf("HTTP %d ended without an MCP answer", resp.Status)
		}
		if err != nil || frame.IsResponse {
			return frame, err
		}
		c.hear(v, frame)
	}
}

func (c *call) request(v *conversation, id []byte, in input, mirrors []wire.Mirror) *hop.Request {
	theirs := c.first.Meta()
	var meta jsonrpc.Object
	for _, key := range []string{"traceparent", "tracestate", "baggage"} {
		meta = meta.With(key, theirs.Get(key).Raw())
	}
	if theirs.Get("progressToken").Exists() {
		meta = meta.With("progressToken", c.token)
	}
	if mcp.IsModern(v.Version) && c.client.takesLogs() {
		meta = meta.WithText(logLevelKey, cmp.Or(c.client.logLevel, "info"))
	}
	req := v.Request(&mcp.Message{ID: id, Method: mcp.MethodCallTool, Name: c.name}, c.params(in), meta, relayable(c.client.capabilities))
	for _, f := range c.first.http.Header {
		if f.Is("Traceparent") || f.Is("Tracestate") || f.Is("Baggage") {
			req.Header = append(req.Header, f)
		}
	}
	mcp.SetMirrors(&req.Header, mirrors, c.arguments)
	return req
}

// hear takes a server's request or notification, and passes on what is for the client.
func (c *call) hear(v *conversation, frame jsonrpc.Frame) {
	private := mcp.IsModern(v.Version) || !v.isShared()
	switch {
	case frame.ID.Exists():
		if mcp.IsModern(v.Version) {
			return // it has no way to be answered
		}
		if !private || !c.client.canAnswer(frame.Method) || !c.emit(event{question: v.question(frame)}) {
			v.answer(mcp.Decline(frame))
		}
	case frame.Token.Exists():
		if c.first.Meta().Get("progressToken").Exists() {
			c.emit(event{notice: frame})
		}
	case !private:
	case frame.Method == "notifications/message":
		if params, _ := strictjson.Parse(frame.At(frame.Body)); c.client.wantsLog(params.Get("level").Text()) {
			c.emit(event{notice: frame})
		}
	case frame.Cancelled.Exists(), frame.Method == "notifications/elicitation/complete":
		if !c.client.isModern() {
			c.emit(event{notice: frame})
		}
	}
}

// emit reports whether the event was taken before the call ended.
func (c *call) emit(e event) bool {
	c.heard.Store(true)
	select {
	case c.events <- e:
		return true
	case <-c.ctx.Done():
		return false
	}
}
