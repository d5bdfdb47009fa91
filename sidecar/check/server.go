package check

import (
	"context"
	"errors"
	"time"

	"irca/internal/wire"
	"irca/sidecar"
	"irca/sidecar/mcp"
	"irca/sidecar/upstream"
)

// upstreamTimeout allows for a command that installs itself at its first start.
const upstreamTimeout = time.Minute

// server holds the checks of an ingress's server.
type server struct {
	sidecar.Config
	isUp bool
}

func (s *server) upstream(ctx context.Context) Result {
	if s.Upstream == "" && len(s.Command) == 0 {
		return skipped("this sidecar protects no server")
	}
	server, err := s.OpenUpstream()
	if err != nil {
		return advised(err, "correct the flags that name the server")
	}
	defer server.Close()
	ctx, cancel := context.WithTimeout(ctx, upstreamTimeout)
	defer cancel()
	version, tools, err := upstream.Probe(ctx, server)
	switch {
	case err == nil:
		s.isUp = true
		return ok("it speaks MCP %s; tools on its first page: %d", version, tools)
	case s.Upstream == "":
		return advised(err, "run the command by hand, and see its standard error above; it gets few variables unless --env or --env-file passes them")
	case wire.IsRefusal(err, wire.UpstreamUnavailable):
		return advised(err, "correct the credential or the host name, and check again")
	case errors.Is(err, mcp.ErrRejected):
		return advised(err, "give --upstream the path of the server's MCP endpoint, which is often /mcp or /sse")
	}
	return advised(err, "start the server, and check the scheme, host, port and path in --upstream")
}

func (s *server) exposure(ctx context.Context) Result {
	if !s.isUp {
		return skipped("it needs a server that answers")
	}
	switch exposure, err := s.Exposure(ctx); {
	case errors.Is(err, upstream.ErrNoSocketTable):
		return skipped(err.Error())
	case err != nil:
		return warning("cannot tell whether the server demands its credential (%v)", err).fix("check again")
	case exposure != nil:
		return failed("%s", exposure.Problem).fix("%s", exposure.Fix)
	case s.Upstream == "":
		return ok("the sidecar talks to the server over pipes")
	}
	return ok("the server is closed to other hosts, or demands the sidecar's credential")
}
