// Package hop carries one request over one hop: an HTTP/1.1 server and a
// pooled client that stream answers and never send a request twice.
//
// Every stage of the data path is a Handler, so stages compose whether the
// next one is across a network, behind a pipe or in this process.
package hop

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
)

// ErrNotSent marks an error after which the peer certainly has no byte of the
// request. After any other error, the request may have taken effect.
var ErrNotSent = errors.New("request not sent")

// A Handler answers requests, and may be called concurrently.
//
// Do returns as soon as the status and headers are known. The caller must close
// the response's body, and must leave req alone until then; the handler must
// not use req after that. Cancelling ctx abandons the exchange, body included,
// though one that ends within a few milliseconds may not notice.
type Handler interface {
	Do(ctx context.Context, req *Request) (*Response, error)
}

// HandlerFunc adapts a function to Handler.
type HandlerFunc func(ctx context.Context, req *Request) (*Response, error)

// Do calls f.
func (f HandlerFunc) Do(ctx context.Context, req *Request) (*Response, error) { return f(ctx, req) }

// A Request is held whole, since it must be checked before any of it moves on.
type Request struct {
	Method string
	Path   string // as sent, with any query
	Host   string
	Header Header // without Host and the hop-by-hop and framing fields
	Body   []byte
}

// A Response is a stream.
type Response struct {
	Status int
	Header Header // without the hop-by-hop and framing fields
	Length int64  // of Body, or -1 if it is not known yet
	Body   io.ReadCloser
}

// Reply returns a response with a body that is already complete.
func Reply(status int, contentType string, body []byte) *Response {
	resp := &Response{Status: status, Length: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body))}
	if contentType != "" {
		resp.Header = Header{{"Content-Type", contentType}}
	}
	return resp
}

// Text returns a response of one line of plain text.
func Text(status int, line string) *Response {
	return Reply(status, "text/plain; charset=utf-8", []byte(line+"\n"))
}

// A Field is one header line.
type Field struct{ Name, Value string }

// A Header is a list of fields in the order sent. Names ignore case.
type Header []Field

// Get returns the first value of name, or "".
func (h Header) Get(name string) string {
	for _, f := range h {
		if f.Is(name) {
			return f.Value
		}
	}
	return ""
}

// Bearer returns the token in Authorization: Bearer, or "".
func (h Header) Bearer() string {
	scheme, token, _ := strings.Cut(h.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// Set replaces the first field called name, or adds one.
func (h *Header) Set(name, value string) {
	for i, f := range *h {
		if f.Is(name) {
			(*h)[i].Value = value
			return
		}
	}
	*h = append(*h, Field{name, value})
}

// Is reports whether the field is called name.
func (f Field) Is(name string) bool {
	return len(f.Name) == len(name) && strings.EqualFold(f.Name, name)
}

// HasPrefix reports whether the field's name starts with prefix.
func (f Field) HasPrefix(prefix string) bool {
	return len(f.Name) >= len(prefix) && strings.EqualFold(f.Name[:len(prefix)], prefix)
}

// Delete removes every field called name.
func (h *Header) Delete(name string) {
	*h = slices.DeleteFunc(*h, func(f Field) bool { return f.Is(name) })
}
