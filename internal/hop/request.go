package hop

import (
	"bufio"
	"errors"
	"strings"

	"github.com/valyala/fasthttp"
	"golang.org/x/net/http/httpguts"
)

// A parser holds the buffers for reading one request.
type parser struct {
	in      *bufio.Reader
	request fasthttp.Request
	fields  collector
}

var parsers pool[parser]

// A style is what a request settles about the form of its response.
type style struct {
	headOnly bool // HEAD
	http10   bool // the client cannot read chunks
	last     bool // the connection closes afterwards
}

// A screenedError has Screen's answer to a request.
type screenedError struct{ *Response }

func (screenedError) Error() string { return "the request was refused before its body" }

// readRequest returns a request that shares no memory with the parser.
func (c *Conn) readRequest() (*Request, style, error) {
	if c.parser == nil {
		c.parser = parsers.get()
		if c.parser.in == nil {
			c.parser.in = bufio.NewReaderSize(nil, maxHead)
		}
		c.parser.in.Reset(c.in)
	}
	p, head := c.parser, &c.parser.request.Header

	c.LimitBody(c.server.config.MaxBody, c.server.config.TooLarge)
	c.readWithin(c.server.timeouts.head)
	if err := head.Read(p.in); err != nil {
		return nil, style{}, err
	}
	head.DisableNormalizing() // only now, or fasthttp would miss a lower-case "expect"
	header, err := p.fields.collect(head.AllInOrder())
	if err != nil {
		return nil, style{}, err
	}
	req := &Request{Method: string(head.Method()), Path: string(head.RequestURI()), Host: string(head.Host()), Header: header}
	// A target in absolute form would name a second host.
	if !strings.HasPrefix(req.Path, "/") || !httpguts.ValidHostHeader(req.Host) {
		return nil, style{}, errors.New("invalid target or host")
	}
	form := style{headOnly: head.IsHead(), http10: !head.IsHTTP11(), last: head.ConnectionClose() || !head.IsHTTP11()}
	if screen, length := c.server.config.Screen, head.ContentLength(); screen != nil && (length == chunked || length > maxUnscreened) {
		if resp := screen(c.ctx, req); resp != nil {
			return nil, style{}, screenedError{resp}
		}
	}
	if req.Body, err = c.readBody(p); err != nil {
		return nil, style{}, err
	}

	p.request.Reset()
	if p.in.Buffered() == 0 {
		p.in.Reset(nil)
		parsers.Put(p)
		c.parser = nil
	}
	return req, form, nil
}

func (c *Conn) readBody(p *parser) ([]byte, error) {
	limit, length := c.limit.bytes, p.request.Header.ContentLength()
	if length > limit {
		return nil, fasthttp.ErrBodyTooLarge
	}
	if length == chunked || length > p.in.Buffered() {
		c.readWithin(c.server.timeouts.body)
		if p.request.MayContinue() {
			if err := c.write([]byte("HTTP/1.1 100 Continue\r\n\r\n")); err != nil {
				return nil, err
			}
		}
	}
	// Handing over the buffer keeps big ones out of fasthttp's pool.
	p.request.SwapBody(make([]byte, 0, max(length, 0)))
	const parseMultipart = false
	if err := p.request.ContinueReadBody(p.in, limit, parseMultipart); err != nil {
		return nil, err
	}
	return p.request.SwapBody(nil), nil
}
