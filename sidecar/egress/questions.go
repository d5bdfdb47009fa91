package egress

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
)

const (
	maxQuestions     = 256
	maxUserQuestions = 16
	questionTimeout  = 10 * time.Minute
	maxRounds        = 10 // as in the SDKs' own clients

	inputName = "input" // of the one entry in the inputRequests of a held call
)

// A question is an elicitation, sampling or roots request from a server of either era.
type question struct {
	method    string
	params    []byte
	requestID string // the key of a legacy server's id for it

	// reply takes the result or else the error object. It is called at most once.
	reply func(result, failure []byte)

	// Set when it is put to a client.
	id     string // unguessable: a request's id, or a requestState
	call   *call
	expiry *time.Timer
}

func (q *question) decline(why string) {
	q.reply(nil, jsonrpc.Failure(jsonrpc.CodeInternal, why, nil))
}

// question returns a legacy server's request, whose answer goes back in a POST of its own.
func (v *conversation) question(frame jsonrpc.Frame) *question {
	id := frame.At(frame.ID)
	return &question{method: frame.Method, params: frame.At(frame.Body), requestID: jsonrpc.Key(id), reply: func(result, failure []byte) {
		v.answer(jsonrpc.Response(id, result, failure))
	}}
}

// answer sends a response to a server's request. If that fails, so has the way that the call takes.
func (v *conversation) answer(response []byte) {
	ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
	defer cancel()
	_ = v.Send(ctx, v.plumbing, response)
}

// gather puts a modern server's inputRequests to a legacy client, and returns the next round's input.
func (c *call) gather(answer jsonrpc.Frame, round int) (in input, err error) {
	if round == maxRounds {
		return in, fmt.Errorf("the tool still asked for input after %d rounds", maxRounds)
	}
	result, err := strictjson.Parse(answer.At(answer.Body))
	if err != nil {
		return in, fmt.Errorf("the tool's request for input cannot be read: %w", err)
	}
	in.state = result.Get("requestState")
	var responses jsonrpc.Object
	for name, request := range result.Get("inputRequests").Members() {
		response, err := c.ask(request.Get("method").Text(), fitQuestion(request.Get("params")))
		if err != nil {
			return in, err
		}
		responses = responses.With(name, response)
	}
	if encoded := responses.JSON(); len(encoded) > len("{}") {
		if in.responses, err = strictjson.Parse(encoded); err != nil {
			return in, fmt.Errorf("the client's input cannot be read: %w", err)
		}
	} else if !in.state.Exists() {
		return in, errors.New("the tool asked for input and did not say which")
	}
	return in, nil
}

func (c *call) ask(method string, params []byte) ([]byte, error) {
	if !c.client.canAnswer(method) {
		return nil, fmt.Errorf("the tool needs %.80q, which this client has not declared that it answers", method)
	}
	replies := make(chan [2][]byte, 1)
	c.emit(event{question: &question{method: method, params: params, reply: func(result, failure []byte) { replies <- [2][]byte{result, failure} }}})
	select {
	case reply := <-replies:
		if reply[1] != nil {
			return nil, fmt.Errorf("the tool needs %s, which failed: %s", method, reply[1])
		}
		return reply[0], nil
	case <-c.ctx.Done():
		return nil, c.ctx.Err()
	}
}

// questions holds those that clients have yet to answer.
type questions struct {
	mu   sync.Mutex
	open map[string]*question
}

// add gives q its id, or declines it.
func (qs *questions) add(q *question, c *call) bool {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if len(qs.open) == maxQuestions || c.user() != "" && qs.countFor(c.user()) == maxUserQuestions {
		go q.decline("too many requests are waiting for clients already")
		return false
	}
	q.id, q.call = wire.NewID(), c
	qs.open[q.id] = q
	q.expiry = time.AfterFunc(questionTimeout, func() {
		if qs.take(func(other *question) bool { return other == q }) == nil {
			return
		}
		if q.decline("the client did not answer in time"); c.client.isModern() {
			c.cancel()
		}
	})
	return true
}

// countFor needs qs.mu.
func (qs *questions) countFor(user string) (n int) {
	for _, q := range qs.open {
		if q.call.user() == user {
			n++
		}
	}
	return n
}

// take removes and returns a question that matches, or nil.
func (qs *questions) take(match func(*question) bool) *question {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for id, q := range qs.open {
		if match(q) {
			delete(qs.open, id)
			q.expiry.Stop()
			return q
		}
	}
	return nil
}

// answer takes a legacy client's response, if it is to a question for that session.
func (qs *questions) answer(r request) {
	frame, _ := jsonrpc.Scan(r.http.Body)
	id, _ := strictjson.Parse(r.ID)
	asked := id.Text()
	switch q := qs.take(func(q *question) bool {
		return q.id == asked && !q.call.client.isModern() && q.call.client.id == r.ownSession() && q.call.user() == r.behalf.UserName()
	}); {
	case q == nil:
	case !frame.Body.Exists():
		q.decline("the client's answer is not an object")
	case frame.IsError:
		q.reply(nil, frame.At(frame.Body))
	default:
		q.reply(frame.At(frame.Body), nil)
	}
}

// resume takes a modern client's answer, and returns the held call that next
// continues. It returns nil if next has no requestState that the egress gave to that call.
func (qs *questions) resume(next *call) (*call, error) {
	state := next.first.Params.Get("requestState").Text()
	if state == "" {
		return nil, nil
	}
	qs.mu.Lock()
	q := qs.open[state]
	qs.mu.Unlock()
	if q == nil || !q.call.client.isModern() || q.call.user() != next.user() {
		return nil, nil
	}
	response := next.first.Params.Get("inputResponses").Get(inputName)
	switch {
	case !q.call.isRepeatedBy(next):
		return nil, wire.Refuse(wire.InvalidArguments, "this requestState is for another call: repeat that call's tool, arguments and idempotency key")
	case response.Kind() != strictjson.Object:
		return nil, wire.Refuse(wire.InvalidArguments, "inputResponses needs an object named %q", inputName)
	case qs.take(func(other *question) bool { return other == q }) == nil:
		return nil, nil
	}
	go q.reply(response.Raw(), nil) // the server may say more before it takes the answer
	return q.call, nil
}

func (c *call) isRepeatedBy(next *call) bool {
	return next.first.Version != "" && c.first.Name == next.first.Name && c.delivery.Capability == next.delivery.Capability &&
		c.delivery.IdempotencyKey == next.delivery.IdempotencyKey && jsonrpc.Key(c.argumentsJSON()) == jsonrpc.Key(next.argumentsJSON())
}

func errNotHeld(effect wire.Effect) *wire.Refusal {
	if effect == wire.Read {
		return wire.Refuse(wire.NotFound, "no call is waiting for this input any more; start the call again")
	}
	return wire.Refuse(wire.OutcomeUnknown, "no call is waiting for this input any more; find out whether it took effect before you start it again")
}

// withdraw forgets a question that its server has cancelled, and returns the id that the client knows, or nil.
func (qs *questions) withdraw(c *call, requestID []byte) []byte {
	key := jsonrpc.Key(requestID)
	if q := qs.take(func(q *question) bool { return q.call == c && q.requestID == key }); q != nil {
		return strictjson.Quote(q.id)
	}
	return nil
}

// dismiss declines the questions of a call that has ended.
func (qs *questions) dismiss(c *call) {
	ofCall := func(q *question) bool { return q.call == c }
	for q := qs.take(ofCall); q != nil; q = qs.take(ofCall) {
		go q.decline("the call has ended")
	}
}
