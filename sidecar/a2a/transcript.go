package a2a

import (
	"strconv"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

const transcriptVersion = "1"

// A Transcript collects an answer, to be given again for a repeated messageId.
// That of a stream which broke off has the events up to the break, and so the task to subscribe to.
type Transcript struct {
	Failed bool // the last event was an error, or that of a task which failed

	head   jsonrpc.Object
	events [][]byte
	room   int // negative once something could not be kept
}

// NewTranscript returns an empty transcript of resp, that keeps about limit bytes.
func NewTranscript(resp *hop.Response, limit int) *Transcript {
	head := jsonrpc.Object{}.With("a2a", []byte(transcriptVersion)).With("status", []byte(strconv.Itoa(resp.Status))).
		With("stream", []byte(strconv.FormatBool(mcp.IsEventStream(resp))))
	return &Transcript{head: head, room: limit}
}

// Add takes the next event.
func (t *Transcript) Add(e Event) {
	t.Failed = e.IsError || e.State.isFailure()
	if t.room -= len(e.root.Raw()) + 1; t.room < 0 || !e.root.Exists() {
		t.room, t.events = -1, nil
		return
	}
	t.events = append(t.events, e.root.Raw())
}

// Stored returns what Replay takes, or nil if there is no answer or it could not be kept whole.
func (t *Transcript) Stored() []byte {
	if len(t.events) == 0 {
		return nil
	}
	return t.head.With("events", jsonrpc.Array(t.events...)).JSON()
}

// Replay answers r with what was stored for a request of the same Fingerprint.
func (r *Request) Replay(stored []byte) (*hop.Response, error) {
	transcript, _ := strictjson.Parse(stored) // what does not parse has no version
	status, err := strconv.Atoi(string(transcript.Get("status").Raw()))
	if err != nil || string(transcript.Get("a2a").Raw()) != transcriptVersion {
		return nil, wire.Refuse(wire.IdempotencyConflict, "this message has been delivered, and its answer cannot be given again; look for its task with ListTasks")
	}
	isStream := isTrue(transcript.Get("stream"))
	var body []byte
	for event := range transcript.Get("events").Elements() {
		message := event.Raw()
		if r.Binding == JSONRPC {
			message = jsonrpc.Response(r.ID, event.Get("result").Raw(), event.Get("error").Raw())
		}
		if !isStream {
			return hop.Reply(status, mcp.JSON, message), nil
		}
		body = appendEvent(body, message)
	}
	return hop.Reply(status, mcp.EventStream, body), nil
}
