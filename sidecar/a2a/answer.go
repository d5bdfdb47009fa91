package a2a

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"strings"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/sidecar/mcp"
)

// A State is a task's, spelt as in 0.3's JSON-RPC.
type State string

// The states after which the agent does nothing more by itself.
const (
	InputRequired State = "input-required"
	AuthRequired  State = "auth-required"
	Completed     State = "completed"
	Failed        State = "failed"
	Canceled      State = "canceled"
	Rejected      State = "rejected"
)

func readState(v strictjson.Value) State {
	name := strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(v.Text(), "TASK_STATE_"), "_", "-"))
	if name == "cancelled" { // as 0.3's proto file has it
		return Canceled
	}
	return State(name)
}

func (s State) isFailure() bool { return s == Failed || s == Rejected }

// IsPaused reports whether the task waits for a further message.
func (s State) IsPaused() bool { return s == InputRequired || s == AuthRequired }

// IsOver reports whether the task has ended for good.
func (s State) IsOver() bool { return s == Completed || s == Canceled || s.isFailure() }

// An Event is an agent's whole answer, or one event of its stream. What is not strict JSON reveals nothing.
type Event struct {
	Task, Context string
	State         State // "" in a message, an artifact and an error
	IsError       bool
	IsFinal       bool // nothing follows until the caller sends again

	root    strictjson.Value
	subject strictjson.Value // the task, message or update
}

// result returns an answer without JSON-RPC's envelope.
func (r *Request) result(root strictjson.Value) strictjson.Value {
	if r.Binding == JSONRPC {
		return root.Get("result")
	}
	return root
}

func (r *Request) readEvent(status int, message []byte) Event {
	root, _ := strictjson.Parse(message)
	if status >= http.StatusMultipleChoices || isSet(root.Get("error")) {
		return Event{IsError: true, IsFinal: true, root: root}
	}
	subject := r.result(root)
	if wrapped := firstSet(subject, "task", "message", "statusUpdate", "artifactUpdate"); wrapped.Exists() {
		subject = wrapped
	}
	e := Event{root: root, subject: subject, Context: subject.Get("contextId").Text(), State: readState(subject.Get("status").Get("state"))}
	if e.Task = subject.Get("taskId").Text(); isSet(subject.Get("status")) {
		e.Task = cmp.Or(e.Task, subject.Get("id").Text())
	}
	isReply := isSet(subject.Get("messageId")) && e.Task == ""
	e.IsFinal = isReply || e.State.IsOver() || e.State.IsPaused() || isTrue(subject.Get("final"))
	return e
}

// Watch has see called for each event of resp, before the caller can have it,
// so that a task has its owner by the time anyone can ask for it. No byte changes.
// An answer that is no stream is seen before Watch returns. An error from see
// withholds the event and ends the response, which the caller still has to close.
func (r *Request) Watch(resp *hop.Response, see func(Event) error) error {
	if !mcp.IsEventStream(resp) {
		body, err := readWhole(resp)
		if err != nil {
			return err
		}
		return see(r.readEvent(resp.Status, body))
	}
	w := &watched{ReadCloser: resp.Body}
	w.splitter = mcp.NewSplitter(resp, mcp.MaxMessage, func(message []byte, whole bool) {
		if w.err == nil && !whole {
			w.err = mcp.ErrMessageTooLarge
		} else if w.err == nil {
			w.err = see(r.readEvent(resp.Status, message))
		}
	})
	resp.Body = w
	return nil
}

// watched holds back each event's data until the event has ended and been seen.
type watched struct {
	io.ReadCloser
	splitter *mcp.Splitter
	held     []byte
	passed   int   // how much of held may go on
	err      error // ends the stream after that
}

func (w *watched) Read(p []byte) (int, error) {
	for w.passed == 0 && w.err == nil && len(p) > 0 {
		n, err := w.ReadCloser.Read(p)
		w.take(p[:n], err)
	}
	n := copy(p, w.held[:w.passed])
	if w.held, w.passed = w.held[n:], w.passed-n; len(w.held) == 0 {
		w.held = nil
	}
	if w.passed > 0 {
		return n, nil
	}
	return n, w.err
}

func (w *watched) take(piece []byte, err error) {
	for line := range bytes.Lines(piece) {
		w.held = append(w.held, line...)
		w.feed(line)
	}
	if errors.Is(err, io.EOF) {
		w.feed([]byte("\n\n")) // a2a-go accepts a last event without its blank line
	}
	if len(w.held)-w.passed > 2*mcp.MaxMessage { // with room for the names of its lines
		err = mcp.ErrMessageTooLarge
	}
	w.err = cmp.Or(w.err, err)
}

func (w *watched) feed(line []byte) {
	if w.splitter.Feed(line); w.err == nil && !w.splitter.InMessage() {
		w.passed = len(w.held)
	}
}

// readWhole returns resp's body, and leaves it there to be read again.
func readWhole(resp *hop.Response) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(resp.Body, mcp.MaxMessage+1))
	if len(body) > mcp.MaxMessage {
		return nil, mcp.ErrMessageTooLarge
	}
	setBody(resp, body)
	return body, err
}

func setBody(resp *hop.Response, body []byte) {
	resp.Length = int64(len(body))
	resp.Body = struct {
		io.Reader
		io.Closer
	}{bytes.NewReader(body), resp.Body}
}

// wrap is the reverse of result.
func (r *Request) wrap(result []byte) []byte {
	if r.Binding == JSONRPC {
		return jsonrpc.Result(r.ID, result)
	}
	return result
}

// Answer returns the response that gives result to r.
func (r *Request) Answer(result []byte) *hop.Response {
	return hop.Reply(http.StatusOK, mcp.JSON, r.wrap(result))
}

const eventPrefix = "data: "

func appendEvent(stream, message []byte) []byte {
	return append(jsonrpc.AppendLine(append(stream, eventPrefix...), message), "\n\n"...)
}
