package hop

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
)

// The lengths of a body that has no Content-Length, as fasthttp reports them.
const (
	chunked  = -1
	untilEOF = -2
)

const lastChunk = "0\r\n\r\n"

var errWrongLength = errors.New("body does not match its declared length")

// A relay holds the buffers for writing one response.
type relay struct {
	small [smallBuffer]byte
	large *[largeBuffer]byte // only while the body comes quickly, so an open stream holds little
	out   []byte
}

const largeBuffer = 64 << 10

var (
	relays       pool[relay]
	largeBuffers pool[[largeBuffer]byte]
)

// read returns the next piece of body, given the size that is likely. It is valid until the next read.
func (r *relay) read(body io.Reader, likely int) ([]byte, error) {
	buffer := r.small[:]
	if likely < smallBuffer {
		r.shrink()
	} else {
		if r.large == nil {
			r.large = largeBuffers.get()
		}
		buffer = r.large[:]
	}
	n, err := body.Read(buffer)
	return buffer[:n], err
}

func (r *relay) shrink() {
	if r.large != nil {
		largeBuffers.Put(r.large)
		r.large = nil
	}
}

func isBodiless(status int) bool {
	return status == http.StatusNoContent || status == http.StatusNotModified
}

// respond writes and closes resp. After an error the connection must be cut,
// which is how the client learns that the response is incomplete.
func (c *Conn) respond(resp *Response, style style) (reusable bool, err error) {
	r := relays.get()
	if err := r.begin(resp, style); err != nil {
		resp.Body.Close()
		c.server.config.Logger.Warn("response cannot be sent", "error", err)
		return c.respond(plain(http.StatusBadGateway), style)
	}
	err = c.relayBody(r, resp, style)
	err = errors.Join(err, c.write(r.out))
	r.shrink()
	relays.Put(r)
	if tcp, ok := c.raw.(*net.TCPConn); ok && err != nil && style.http10 {
		_ = tcp.SetLinger(0) // without chunks, only a reset differs from the end
	}
	return err == nil && !style.last, err
}

// begin puts the response's head in r.out.
func (r *relay) begin(resp *Response, style style) error {
	if resp.Status < 200 || resp.Status > 999 {
		return fmt.Errorf("%d is not a final status", resp.Status)
	}
	out := strconv.AppendInt(append(r.out[:0], "HTTP/1.1 "...), int64(resp.Status), 10)
	out, err := appendHeader(appendAll(out, " ", http.StatusText(resp.Status), "\r\n"), resp.Header)
	switch {
	case isBodiless(resp.Status), style.headOnly && resp.Length <= 0:
	case resp.Length >= 0:
		out = appendLength(out, resp.Length)
	case !style.http10:
		out = append(out, "Transfer-Encoding: chunked\r\n"...)
	}
	if style.last {
		out = append(out, "Connection: close\r\n"...)
	}
	out = append(out, "\r\n"...)
	r.out = out
	return err
}

// relayBody sends each piece of the body as it arrives, but leaves the last in
// r.out. So a short answer takes one write, and no client sees the end of a
// response before its body has ended cleanly and been closed.
func (c *Conn) relayBody(r *relay, resp *Response, style style) error {
	defer resp.Body.Close()
	if style.headOnly || isBodiless(resp.Status) {
		return nil
	}
	inChunks, left := resp.Length < 0 && !style.http10, resp.Length

	if left != 0 { // or else the head is the end
		c.watch.hold(r.out)
	}
	piece, err := r.read(resp.Body, int(min(left, largeBuffer)))
	if left != 0 && !c.watch.release() {
		r.out = r.out[:0]
	}
	for ; ; piece, err = r.read(resp.Body, len(piece)) {
		n := len(piece)
		if inChunks && n > 0 {
			r.out = append(strconv.AppendInt(r.out, int64(n), 16), "\r\n"...)
			r.out = append(append(r.out, piece...), "\r\n"...)
		} else {
			r.out = append(r.out, piece...)
		}
		if resp.Length >= 0 {
			if left -= int64(n); left < 0 || left > 0 && err == io.EOF { //nolint:errorlint // as below
				err = errWrongLength
			}
		}
		switch {
		case err == io.EOF: //nolint:errorlint // a wrapped EOF is a broken body
			if inChunks {
				r.out = append(r.out, lastChunk...)
			}
			return nil
		case err != nil:
			if resp.Length >= 0 && left <= 0 {
				r.out = r.out[:0] // it would look complete
			}
			if c.ctx.Err() == nil {
				c.server.config.Logger.Warn("response broke off", "error", err)
			}
			return err
		case left != 0:
			err := c.write(r.out)
			if r.out = r.out[:0]; err != nil {
				c.cut()
				return err
			}
		}
	}
}
