package check

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"irca/internal/wire"
	"irca/sidecar"
	"irca/sidecar/a2a"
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
	found, err := probe(ctx, server)
	switch {
	case err == nil:
		s.isUp = true
		return ok("%s", found)
	case s.Upstream == "":
		return advised(err, "run the command by hand, and see its standard error above; it gets few variables unless --env or --env-file passes them")
	case wire.IsRefusal(err, wire.UpstreamUnavailable):
		return advised(err, "correct the credential or the host name, and check again")
	case errors.Is(err, upstream.ErrNoCard):
		return advised(err, "give --upstream the URL below which the agent has "+a2a.CardPath+", or that of the card itself")
	case errors.Is(err, mcp.ErrRejected):
		return advised(err, "give --upstream the path of the server's MCP endpoint, which is often /mcp or /sse")
	}
	return advised(err, "start the server, and check the scheme, host, port and path in --upstream")
}

func probe(ctx context.Context, server upstream.Upstream) (found string, err error) {
	agent, isAgent := server.(*upstream.Agent)
	if !isAgent {
		version, tools, err := upstream.Probe(ctx, server)
		return fmt.Sprintf("it speaks MCP %s; tools on its first page: %d", version, tools), err
	}
	card, err := agent.Probe(ctx)
	if err != nil {
		return "", err
	}
	return "it speaks A2A " + strings.Join(card.Forms(), ", "), nil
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
