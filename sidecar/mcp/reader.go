package mcp

import (
	"cmp"
	"errors"
	"io"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
)

// MaxMessage is the size of the largest message that the sidecar holds whole.
// What it merely relays over HTTP has no limit.
const MaxMessage = 64 << 20

// ErrMessageTooLarge is returned for a message past MaxMessage.
var ErrMessageTooLarge = errors.New("the server's message is larger than 64 MiB")

var errMessageCut = errors.New("the server's message is cut short, as by a wrong Content-Length")

// A Reader returns the messages of a response one at a time.
type Reader struct {
	body     io.Reader
	splitter *Splitter
	buffer   []byte
	pending  []jsonrpc.Frame
	err      error
}

// NewReader returns a reader of resp, whose body the caller still has to close.
func NewReader(resp *hop.Response) *Reader {
	r := &Reader{body: resp.Body, buffer: make([]byte, 1<<10)}
	r.splitter = NewSplitter(resp, MaxMessage, func(message []byte, whole bool) {
		if !whole {
			r.err = ErrMessageTooLarge
		} else if frame, ok := jsonrpc.Scan(message); ok && frame.IsCut {
			r.err = errMessageCut
		} else if ok && r.err == nil {
			r.pending = append(r.pending, frame)
		}
	})
	return r
}

// Next returns the next message, or io.EOF. It skips what is not JSON-RPC.
func (r *Reader) Next() (jsonrpc.Frame, error) {
	for len(r.pending) == 0 {
		if r.err != nil {
			return jsonrpc.Frame{}, r.err
		}
		r.fill()
	}
	frame := r.pending[0]
	r.pending = r.pending[1:]
	return frame, nil
}

func (r *Reader) fill() {
	n, err := r.body.Read(r.buffer)
	r.splitter.Feed(r.buffer[:n])
	if errors.Is(err, io.EOF) {
		r.splitter.End()
	}
	if r.err = cmp.Or(r.err, err); r.err != nil {
		r.splitter.data.drop()
	}
	if n == len(r.buffer) && n < 64<<10 {
		r.buffer = make([]byte, 8*n)
	}
}
