// Package upstream presents the MCP server behind a sidecar as a hop.Handler
// that speaks Streamable HTTP, whether the server is reached over HTTP, a Unix
// socket, the old HTTP+SSE transport or its standard input and output. An A2A
// agent is a Handler too, which speaks its own protocol.
package upstream

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"time"

	"irca/internal/hop"
)

// The headers in which the ingress names a Caller.
const (
	CallerHeader = "Irca-Caller" // on every request
	UserHeader   = "Irca-User"
)

// A Caller is a verified node, by its SPIFFE ID, and the user that it serves, if any.
type Caller struct{ Node, User string }

// AppendTo names c in header.
func (c Caller) AppendTo(header hop.Header) hop.Header {
	if c.User != "" {
		header = append(header, hop.Field{Name: UserHeader, Value: c.User})
	}
	return append(header, hop.Field{Name: CallerHeader, Value: c.Node})
}

// Log messages that a handler may follow, as irca up's does.
const (
	LogStderr  = "server stderr"            // with "line"
	LogStopped = "server stopped by itself" // with "error"
)

// An Upstream is a protected server. Close ends its connections and processes.
type Upstream interface {
	hop.Handler
	io.Closer
}

// A Recycler is a server that runs as several processes.
type Recycler interface {
	// Recycle stops the caller's processes that are older than age and than another
	// caller's, which may be of a newer program. It reports whether there were any.
	Recycle(caller string, age time.Duration) bool
}

const asidePrefix = `"irca-aside-`

// AsideID returns an id for a request that the ingress makes in a caller's
// session. What a process says meanwhile is not taken to be about that request.
func AsideID() []byte { return []byte(asidePrefix + rand.Text() + `"`) }

func notSent(cause error) error {
	if errors.Is(cause, hop.ErrNotSent) {
		return cause
	}
	return fmt.Errorf("%w: %w", hop.ErrNotSent, cause)
}
