// Package upstream presents the MCP server behind a sidecar as a hop.Handler
// that speaks Streamable HTTP, whether the server is reached over HTTP, a Unix
// socket, the old HTTP+SSE transport or its standard input and output.
package upstream

import (
	"errors"
	"fmt"
	"io"

	"irca/internal/hop"
)

// CallerHeader names the verified caller. The ingress sets it on every request.
const CallerHeader = "Irca-Caller"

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

func notSent(cause error) error {
	if errors.Is(cause, hop.ErrNotSent) {
		return cause
	}
	return fmt.Errorf("%w: %w", hop.ErrNotSent, cause)
}
