package ingress

import (
	"bufio"
	"bytes"
	"io"
)

// An eventFilter writes a stream of server-sent events anew, from their ids, their retry times and what
// check makes of their data. Nothing else gets through, so no client can find more in it than check saw.
type eventFilter struct {
	io.Closer
	from  *bufio.Reader
	limit int
	check func(data []byte) []byte // gets limit+1 bytes or more of data that is longer than limit

	takesErrors bool // events of the type "error" are messages too, as in A2A

	begun, afterCR bool
	foreign        bool   // the current event is of a type that the protocol does not use
	fields, data   []byte // of the current event; data has a newline after each line
	ready          bytes.Buffer
	err            error
}

// maxEventFields bounds the ids and retry times of one event.
const maxEventFields = 64 << 10

func newEventFilter(body io.ReadCloser, limit int, check func([]byte) []byte) *eventFilter {
	return &eventFilter{Closer: body, from: bufio.NewReader(body), limit: limit, check: check}
}

func (f *eventFilter) Read(p []byte) (int, error) {
	for f.ready.Len() == 0 {
		if f.err != nil {
			return 0, f.err
		}
		var line []byte
		if line, f.err = f.readLine(); len(line) > 0 {
			f.take(line)
		}
		if f.err == io.EOF || f.err == nil && len(line) == 0 { //nolint:errorlint // a reader returns it bare
			f.endEvent()
		}
	}
	return f.ready.Read(p)
}

// end makes the event that is being checked the last.
func (f *eventFilter) end() { f.err = io.EOF }

// readLine returns the start of the next line. It does not wait to see whether LF follows CR.
func (f *eventFilter) readLine() (line []byte, err error) {
	for {
		b, err := f.from.ReadByte()
		if err != nil {
			return line, err
		}
		secondHalf := f.afterCR && b == '\n'
		switch f.afterCR = b == '\r'; {
		case secondHalf:
		case b == '\r' || b == '\n':
			return line, nil
		case len(line) <= f.limit+len("\ufeffdata: "):
			line = append(line, b)
		}
	}
}

func (f *eventFilter) take(line []byte) {
	if !f.begun {
		line, f.begun = bytes.TrimPrefix(line, []byte("\ufeff")), true
	}
	name, value, _ := bytes.Cut(line, []byte(":"))
	switch value = bytes.TrimPrefix(value, []byte(" ")); string(name) {
	case "":
		f.ready.WriteString(":\n\n") // a comment, which keeps the connection alive
	case "event":
		f.foreign = len(value) > 0 && string(value) != "message" && (string(value) != "error" || !f.takesErrors)
	case "id", "retry":
		if len(f.fields)+len(line) < maxEventFields {
			f.fields = append(append(f.fields, line...), '\n')
		}
	case "data":
		if len(f.data) <= f.limit+1 {
			f.data = append(append(f.data, value...), '\n')
		}
	}
}

func (f *eventFilter) endEvent() {
	fields, data := f.fields, bytes.TrimSuffix(f.data, []byte("\n"))
	if f.foreign {
		data = nil
	}
	if f.fields, f.data, f.foreign = nil, nil, false; len(data) > 0 {
		if data = f.check(data); data == nil {
			return
		}
		fields = append(fields, "event: message\n"...)
	} else if len(fields) == 0 {
		return
	}
	f.ready.Write(fields)
	for line := range bytes.SplitSeq(data, []byte("\n")) {
		f.ready.WriteString("data: ")
		f.ready.Write(line)
		f.ready.WriteByte('\n')
	}
	f.ready.WriteByte('\n')
}
