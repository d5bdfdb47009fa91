package mcp

import (
	"bytes"
	"strings"

	"irca/internal/hop"
)

// A Splitter finds the messages in a response's body, which is either one JSON
// text or a stream of server-sent events. It takes the body piece by piece, so
// that a proxy can watch what it relays.
type Splitter struct {
	emit func(message []byte, whole bool)

	isStream bool
	data     pile   // of the message so far
	cut      bool   // data has lost its end to the limit
	field    []byte // the start of the current line, until it is known to be data or not
	line     lineState
	afterCR  bool
	begun    bool // the place for a byte order mark has passed
}

type lineState int

const (
	inName lineState = iota
	beforeData
	inData
	inOther
)

// NewSplitter returns a splitter for resp's body. It gives emit each message,
// to keep, or the first limit bytes of a longer one.
func NewSplitter(resp *hop.Response, limit int, emit func(message []byte, whole bool)) *Splitter {
	s := &Splitter{emit: emit, isStream: IsEventStream(resp), data: pile{limit: limit}}
	if !s.isStream && resp.Length > 0 {
		s.data.text = make([]byte, 0, min(resp.Length, int64(limit)))
	}
	return s
}

// IsEventStream reports whether resp is a stream of server-sent events.
func IsEventStream(resp *hop.Response) bool {
	return strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), EventStream)
}

// Feed takes the next piece of the body.
func (s *Splitter) Feed(p []byte) {
	if !s.isStream {
		s.add(p)
		return
	}
	for len(p) > 0 {
		if s.afterCR && p[0] == '\n' {
			p = p[1:]
		}
		s.afterCR = false
		end := lineEnd(p)
		if end < 0 {
			s.feedLine(p)
			return
		}
		s.feedLine(p[:end])
		s.endLine()
		s.afterCR, p = p[end] == '\r', p[end+1:]
	}
}

// InMessage reports whether a message has begun and not ended.
func (s *Splitter) InMessage() bool { return len(s.data.text) > 0 }

// End says that the body is complete. An event without its blank line is dropped, as SSE demands.
func (s *Splitter) End() {
	if !s.isStream {
		s.flush()
	}
}

// lineEnd is bytes.IndexAny for CR and LF, at the speed of IndexByte.
func lineEnd(p []byte) int {
	end := bytes.IndexByte(p, '\n')
	if end >= 0 {
		p = p[:end]
	}
	if cr := bytes.IndexByte(p, '\r'); cr >= 0 {
		return cr
	}
	return end
}

func (s *Splitter) feedLine(p []byte) {
	const dataField = "data:"
	for ; len(p) > 0 && s.line == inName; p = p[1:] {
		if s.field = append(s.field, p[0]); string(s.field) == dataField {
			s.line = beforeData
		} else if len(s.field) == len(dataField) {
			s.line = inOther
		} else if !s.begun && string(s.field) == "\ufeff" {
			s.field, s.begun = s.field[:0], true
		}
	}
	if s.line == beforeData && len(p) > 0 {
		if len(s.data.text) > 0 {
			s.add([]byte{'\n'})
		}
		s.line, p = inData, bytes.TrimPrefix(p, []byte{' '})
	}
	if s.line == inData {
		s.add(p)
	}
}

func (s *Splitter) endLine() {
	if len(s.field) == 0 {
		s.flush()
	}
	s.field, s.line, s.begun = s.field[:0], inName, true
}

func (s *Splitter) add(p []byte) {
	if room := s.data.limit - len(s.data.text); len(p) > room {
		p, s.cut = p[:room], true
	}
	s.data.add(p)
}

func (s *Splitter) flush() {
	if message := s.data.take(); len(message) > 0 {
		s.emit(message, !s.cut)
	}
	s.cut = false
}
