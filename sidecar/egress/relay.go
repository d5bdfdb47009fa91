package egress

import (
	"context"
	"errors"
	"net"
	"strconv"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
)

// relay starts c, or resumes the held call that its request continues.
func (e *Egress) relay(ctx context.Context, c *call) (*hop.Response, error) {
	if c.name == wire.Agent {
		if resp, err := e.callAgent(ctx, c); !errors.Is(err, errNoAgent) {
			return resp, err
		}
	}
	t := &turn{ctx: ctx, request: c.first}
	var err error
	if t.call, err = e.questions.resume(c); err != nil {
		return nil, err
	}
	if t.call == nil {
		t.call, c.egress, c.client = c, e, e.clientOf(c.first)
		c.token = strconv.AppendUint(nil, e.lastToken.Add(1), 10)
		c.ctx, c.cancel = context.WithCancel(context.WithoutCancel(ctx))
		c.events, c.done = make(chan event), make(chan struct{})
		go c.run()
	}
	first, last, err := t.next()
	if err != nil {
		t.close()
		return nil, err
	}
	return respond(first, last, t.nextOrFailure, t.close), nil
}

// A turn is the part of a call that answers one request. Only a modern client has several.
type turn struct {
	ctx     context.Context
	request request
	call    *call
	held    bool // the call waits for the next turn
}

// next returns the next message for the client, and whether it is the answer.
func (t *turn) next() (message net.Buffers, last bool, err error) {
	for message == nil {
		select {
		case e := <-t.call.events:
			if e.question != nil {
				message = t.put(e.question)
			} else {
				message = t.notify(e.notice)
			}
			continue
		case <-t.ctx.Done():
			t.abandon()
		case <-t.call.done:
		}
		if t.call.err != nil {
			return nil, true, t.call.err
		}
		return t.answer(t.call.answer), true, nil
	}
	return message, t.held, nil
}

func (t *turn) nextOrFailure() (net.Buffers, bool) {
	message, last, err := t.next()
	if err == nil {
		return message, last
	}
	refusal := wire.AsRefusal(err, wire.UpstreamUnavailable, "the answer broke off; try again")
	if t.call.errorsAsResults {
		return net.Buffers{t.request.Result(refusalResult(refusal))}, true
	}
	return net.Buffers{t.request.Refusal(refusal)}, true
}

// put returns a question as the client's era asks it: in a request, or in a result that ends the turn.
func (t *turn) put(q *question) net.Buffers {
	if !t.call.egress.questions.add(q, t.call) {
		return nil
	}
	if !t.call.client.isModern() {
		return net.Buffers{jsonrpc.AppendLine(nil, jsonrpc.Request(strictjson.Quote(q.id), q.method, q.params))}
	}
	if t.held = true; len(q.params) == 0 {
		q.params = []byte("{}") // the Go SDK cannot read an entry without them
	}
	requests := jsonrpc.Object{}.With(inputName, jsonrpc.Object{}.WithText("method", q.method).With("params", q.params).JSON())
	result := jsonrpc.Object{}.WithText("resultType", "input_required").With("inputRequests", requests.JSON()).WithText("requestState", q.id)
	return net.Buffers{jsonrpc.AppendLine(nil, jsonrpc.Result(t.request.ID, result.JSON()))}
}

// notify returns a notification with the names that the client knows, or nil if it knows none.
func (t *turn) notify(frame jsonrpc.Frame) net.Buffers {
	var edit jsonrpc.Edit
	switch {
	case frame.Token.Exists():
		edit = jsonrpc.Edit{At: frame.Token, With: t.request.Meta().Get("progressToken").Raw()}
	case frame.Cancelled.Exists():
		edit = jsonrpc.Edit{At: frame.Cancelled, With: t.call.egress.questions.withdraw(t.call, frame.At(frame.Cancelled))}
	}
	if edit.At.Exists() && edit.With == nil {
		return nil
	}
	return jsonrpc.Splice(frame.Text, edit)
}

// answer puts the server's response in the client's terms.
func (t *turn) answer(frame jsonrpc.Frame) net.Buffers {
	var edits []jsonrpc.Edit
	switch resultType := string(frame.At(frame.ResultType)); {
	case frame.IsError && t.call.errorsAsResults:
		return net.Buffers{t.request.Result(errorResult("the tool's server answered with an error: " + string(frame.At(frame.Body))))}
	case frame.IsError:
	case !t.call.client.isModern() && resultType != "" && resultType != `"complete"`:
		return net.Buffers{t.request.Result(errorResult("the tool answered with a result of type " + resultType + ", which this client cannot read"))}
	default:
		edits = fitResult(frame, t.call.client.version)
	}
	return jsonrpc.Splice(frame.Text, append(edits, jsonrpc.Edit{At: frame.ID, With: t.request.ID})...)
}

func (t *turn) close() {
	if !t.held {
		t.abandon()
	}
}

// abandon ends the call, if it still runs, and its questions.
func (t *turn) abandon() {
	t.call.cancel()
	<-t.call.done
	t.call.egress.questions.dismiss(t.call)
}
