package hop

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/valyala/fasthttp"
	"golang.org/x/net/http/httpguts"
)

// maxInlineBody is the largest body sent in one write with its head. A larger
// one may not fit the socket's buffer, and the server may answer without
// reading it, so it is written while the response is awaited.
const maxInlineBody = 6 << 10

func notSent(cause error) error { return fmt.Errorf("%w: %w", ErrNotSent, cause) }

// Do sends req and returns when the response's header has arrived.
func (c *Client) Do(ctx context.Context, req *Request) (*Response, error) {
	cc, err := c.connect(ctx)
	if err != nil {
		return nil, notSent(err)
	}
	if cc.out, err = appendRequestHead(cc.out[:0], req, cmp.Or(req.Host, c.host)); err != nil {
		c.putIdle(cc)
		return nil, notSent(err)
	}
	t := &trip{client: c, conn: cc, ctx: ctx}
	c.waiting.add(t)
	if err := t.send(req.Body); err != nil {
		return nil, t.fail(err)
	}
	resp, err := t.receive(req.Method == http.MethodHead)
	if err != nil {
		return nil, t.fail(err)
	}
	return resp, nil
}

func appendRequestHead(dst []byte, req *Request, host string) ([]byte, error) {
	path := cmp.Or(req.Path, "/")
	if !httpguts.ValidHeaderFieldName(req.Method) || !httpguts.ValidHostHeader(host) || hasAnyByte(path, " \t\r\n\x00") {
		return dst, errors.New("method, path or host has a character that HTTP forbids")
	}
	dst, err := appendHeader(appendAll(dst, req.Method, " ", path, " HTTP/1.1\r\nHost: ", host, "\r\n"), req.Header)
	if len(req.Body) > 0 || req.Method == http.MethodPost || req.Method == http.MethodPut || req.Method == http.MethodPatch {
		dst = appendLength(dst, int64(len(req.Body)))
	}
	return append(dst, "\r\n"...), err
}

func (t *trip) send(body []byte) error {
	cc := t.conn
	if len(body) <= maxInlineBody {
		cc.out, body = append(cc.out, body...), nil
	}
	if n, err := cc.stream.Write(cc.out); err != nil && n == 0 {
		return notSent(err)
	} else if err != nil {
		return err
	}
	if body != nil {
		written := make(chan error, 1)
		t.written = written
		go func() {
			_, err := cc.stream.Write(body)
			written <- err
		}()
	}
	return nil
}

func (t *trip) receive(headOnly bool) (*Response, error) {
	cc, head := t.conn, &t.conn.response.Header
	if _, err := cc.in.Peek(1); isCertificateAlert(err) {
		return nil, notSent(err)
	} else if err != nil {
		return nil, fmt.Errorf("no response: %w", err)
	}
	for interim := true; interim; interim = head.StatusCode() < http.StatusOK {
		if err := cc.readHead(); err != nil {
			// The parser's error quotes the response, which must stay out of logs.
			return nil, fmt.Errorf("response header is malformed, cut short or over %d bytes", maxHead)
		}
		if head.StatusCode() == http.StatusSwitchingProtocols {
			return nil, errors.New("server switched protocols unasked")
		}
	}
	header, err := cc.fields.collect(head.All())
	if err != nil {
		return nil, err
	}
	t.length, t.reusable = head.ContentLength(), !head.ConnectionClose()
	resp := &Response{Status: head.StatusCode(), Header: header, Length: int64(max(t.length, -1)), Body: t}
	if headOnly || t.length == 0 || isBodiless(resp.Status) {
		resp.Length = 0
		t.finish(io.EOF)
		return resp, nil
	}
	cc.response.StreamBody = true
	if err := cc.response.ReadBody(cc.in, 0); err != nil {
		return nil, err
	}
	t.body = cc.response.BodyStream()
	return resp, nil
}

// readHead gives the connection a larger buffer if the head needs one.
func (cc *clientConn) readHead() error {
	head := &cc.response.Header
	head.Reset()
	head.DisableNormalizing()
	head.SetNoDefaultContentType(true)
	err := head.Read(cc.in)
	if _, small := errors.AsType[*fasthttp.ErrSmallBuffer](err); !small || cc.in.Size() >= maxHead {
		return err
	}
	begun, _ := cc.in.Peek(cc.in.Buffered())
	cc.in = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(begun), cc.stream), maxHead)
	return cc.readHead()
}

// isCertificateAlert reports whether the server refused our certificate. In
// TLS 1.3 the client learns that only after it has written, but the server's
// handshake failed, so it read no request. crypto/tls exports no type for this.
func isCertificateAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error" && strings.Contains(op.Err.Error(), "certificate")
}
