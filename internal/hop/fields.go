package hop

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"
)

// maxHead bounds a message's first line and header together.
const maxHead = 32 << 10

// hopByHop lists the fields that describe one connection or frame one message.
// They are dropped on the way in and out, so only this package sets them.
var hopByHop = [...]string{
	"Connection", "Content-Length", "Expect", "Host", "Keep-Alive", "Proxy-Authenticate",
	"Proxy-Authorization", "Proxy-Connection", "TE", "Trailer", "Transfer-Encoding", "Upgrade",
}

func (f Field) isHopByHop() bool {
	for _, name := range &hopByHop { // twice as fast as slices.ContainsFunc, and it runs for every field
		if len(name) == len(f.Name) && f.Is(name) {
			return true
		}
	}
	return false
}

// A collector copies parsed fields out of a parser's buffers. It is reused, so
// that a header costs two allocations however many fields it has.
type collector struct {
	text []byte
	ends []int // of each name and each value in text
}

// collect returns the end-to-end fields, with room for a few more.
func (c *collector) collect(fields iter.Seq2[[]byte, []byte]) (Header, error) {
	c.text, c.ends = c.text[:0], c.ends[:0]
	for name, value := range fields {
		c.text = append(append(c.text, name...), value...)
		c.ends = append(c.ends, len(c.text)-len(value), len(c.text))
	}
	text := string(c.text)
	header := make(Header, 0, len(c.ends)/2+2)
	var named []string
	for i, start := 0, 0; i < len(c.ends); i, start = i+2, c.ends[i+1] {
		switch f := (Field{text[start:c.ends[i]], text[c.ends[i]:c.ends[i+1]]}); {
		case !httpguts.ValidHeaderFieldName(f.Name):
			return nil, fmt.Errorf("invalid header name %q", f.Name)
		case f.Is("Connection"):
			named = append(named, f.Value)
		case !f.isHopByHop():
			header = append(header, f)
		}
	}
	return withoutNamed(header, named), nil
}

// withoutNamed drops the fields that Connection values name (RFC 9110, 7.6.1).
func withoutNamed(header Header, connection []string) Header {
	if len(connection) == 0 || len(connection) == 1 && strings.EqualFold(connection[0], "keep-alive") {
		return header
	}
	named := map[string]bool{}
	for name := range strings.SplitSeq(strings.ToLower(strings.Join(connection, ",")), ",") {
		named[strings.TrimSpace(name)] = true
	}
	return slices.DeleteFunc(header, func(f Field) bool { return named[strings.ToLower(f.Name)] })
}

// appendHeader appends the end-to-end fields, and refuses any that could split the message.
func appendHeader(dst []byte, header Header) ([]byte, error) {
	for _, f := range header {
		if !httpguts.ValidHeaderFieldName(f.Name) || hasAnyByte(f.Value, "\r\n\x00") {
			return dst, fmt.Errorf("header %q has a character that HTTP forbids", f.Name)
		}
		if !f.isHopByHop() {
			dst = appendAll(dst, f.Name, ": ", f.Value, "\r\n")
		}
	}
	return dst, nil
}

// hasAnyByte is several times faster than strings.ContainsAny on a long token.
func hasAnyByte(s, set string) bool {
	for i := range len(set) {
		if strings.IndexByte(s, set[i]) >= 0 {
			return true
		}
	}
	return false
}

func appendLength(dst []byte, n int64) []byte {
	return append(strconv.AppendInt(append(dst, "Content-Length: "...), n, 10), "\r\n"...)
}

func appendAll(dst []byte, parts ...string) []byte {
	for _, part := range parts {
		dst = append(dst, part...)
	}
	return dst
}

// A pool is a typed sync.Pool of values whose zero value is ready for use.
type pool[T any] struct{ sync.Pool }

func (p *pool[T]) get() *T {
	if v, ok := p.Get().(*T); ok {
		return v
	}
	return new(T)
}
