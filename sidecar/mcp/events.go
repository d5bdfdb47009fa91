package mcp

import (
	"bytes"
	"io"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
)

// maxHeldEvent is how much of an event an editor holds back. A longer one flows on, unjudged.
const maxHeldEvent = 64 << 10

// An EventEditor changes a stream of server-sent events as it passes. Every byte
// that it is not asked to change stays, and no complete event waits.
type EventEditor struct {
	ID   func(id string) string                // returns the id that the client is to see
	Keep func(notification jsonrpc.Frame) bool // called before the client can see it

	body    io.ReadCloser
	err     error
	ready   bytes.Buffer
	held    []byte // of the current event
	lineAt  int    // where the current line starts in held; negative if its start has gone
	flowing bool   // part of the current event has gone
	afterCR bool
}

// Edit puts the editor in front of resp's body, if that is a stream of events.
func (e *EventEditor) Edit(resp *hop.Response) {
	if IsEventStream(resp) {
		e.body, resp.Body, resp.Length = resp.Body, e, -1
	}
}

func (e *EventEditor) Read(p []byte) (int, error) {
	for e.ready.Len() == 0 {
		if e.err != nil || len(p) == 0 {
			return 0, e.err
		}
		var n int
		n, e.err = e.body.Read(p)
		if e.feed(p[:n]); e.err != nil {
			e.endEvent() // some clients accept a last event without its blank line
		}
	}
	return e.ready.Read(p)
}

// Close closes the body.
func (e *EventEditor) Close() error { return e.body.Close() }

func (e *EventEditor) feed(p []byte) {
	for len(p) > 0 {
		if e.afterCR && p[0] == '\n' {
			e.endLineWith(p[0])
			p = p[1:]
			continue
		}
		e.afterCR = false
		end := lineEnd(p)
		if end < 0 {
			e.held, p = append(e.held, p...), nil
		} else {
			e.held = append(e.held, p[:end]...)
			e.endLine(p[end])
			p = p[end+1:]
		}
		if len(e.held) > maxHeldEvent {
			e.flow()
		}
	}
}

// flow lets go of what is held, but for the start of a line that may yet be an id.
func (e *EventEditor) flow() {
	gone := len(e.held)
	if e.lineAt >= 0 && gone-e.lineAt <= maxHeldEvent {
		gone = e.lineAt
	}
	e.ready.Write(e.held[:gone])
	e.held, e.lineAt, e.flowing = append(e.held[:0], e.held[gone:]...), e.lineAt-gone, true
}

func (e *EventEditor) endLine(terminator byte) {
	if e.lineAt >= 0 {
		line := e.held[e.lineAt:]
		id, isID := bytes.CutPrefix(bytes.TrimPrefix(line, []byte("\ufeff")), []byte("id:"))
		switch id = bytes.TrimPrefix(id, []byte(" ")); {
		case len(line) == 0:
			e.endEvent()
		case line[0] == ':' && e.lineAt == 0 && !e.flowing: // a comment, which keeps the connection alive
			e.endEvent()
		case isID && len(id) > 0:
			e.held = append(e.held[:len(e.held)-len(id)], e.ID(string(id))...)
		}
	}
	e.endLineWith(terminator)
}

func (e *EventEditor) endLineWith(terminator byte) {
	if len(e.held) == 0 {
		e.ready.WriteByte(terminator)
	} else {
		e.held = append(e.held, terminator)
	}
	e.lineAt, e.afterCR = len(e.held), terminator == '\r'
}

func (e *EventEditor) endEvent() {
	keep := true
	if !e.flowing && bytes.Contains(e.held, []byte("notifications")) {
		splitter := Splitter{data: pile{limit: len(e.held)}, isStream: true, emit: func(message []byte, _ bool) {
			frame, ok := jsonrpc.Scan(message)
			keep = !ok || frame.ID.Exists() || e.Keep(frame)
		}}
		splitter.Feed(e.held)
		splitter.flush()
	}
	if keep {
		e.ready.Write(e.held)
	}
	e.held, e.flowing = e.held[:0], false
}
