package up

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"irca/gateway"
	"irca/internal/localmesh"
	"irca/internal/version"
	"irca/internal/wire"
	"irca/sidecar"
)

// heldTools reports the tools that wait for review. Few people read a client's
// log, so while there are any, it also offers the client a tool that tells of them.
type heldTools struct {
	*host
	report atomic.Value // a string
	stop   func()       // nil unless the tool is offered
}

func (h *heldTools) review(ctx context.Context) {
	var status wire.Status
	if gateway.Operate(ctx, h.Dir, h.mesh.Now, wire.PathStatus, wire.Empty{}, &status) != nil {
		return // until the next review
	}
	report := heldReport(status, h.Dir, h.Origin.Policy)
	if last, _ := h.report.Swap(report).(string); report == last {
		return
	}
	if report == "" {
		fmt.Fprintln(h.log, "No tool is held any more.")
		h.withdraw()
		return
	}
	if fmt.Fprint(h.log, report); h.stop == nil {
		if err := h.offer(ctx); err != nil && ctx.Err() == nil {
			fmt.Fprintf(h.log, "The client is not told of them: %v\n", err)
		}
	}
}

func heldReport(status wire.Status, dataDir, policyFile string) string {
	var entries strings.Builder
	for _, node := range status.Nodes {
		heading := "  " + node.Name + ":\n    digests:\n"
		for _, c := range node.Capabilities {
			if c.State == "held" && node.Name != ownNode {
				fmt.Fprintf(&entries, "%s      - %s  # %.64q\n", heading, c.Digest, c.Name)
				heading = ""
			}
		}
	}
	if entries.Len() == 0 {
		return ""
	}
	return fmt.Sprintf(`Some tools are held: they are new or have changed since their server first ran, so they are hidden.
To see what changed, run: irca pending --data %[3]q
If you expected an update, accept it with: irca approve ID --data %[3]q
or by adding this under "nodes:" in %[1]s

%[2]s
If a server is listed there already, add to its entry. With "updates: auto" in place of the
digests, its later changes are accepted too. Nothing needs a restart.
`, policyFile, &entries, dataDir)
}

// offer serves the tool as the node irca, governed like any other.
func (h *heldTools) offer(ctx context.Context) error {
	server := mcp.NewServer(&mcp.Implementation{Name: ownNode, Version: version.String()}, nil)
	mcp.AddTool(server, &mcp.Tool{
		Name: "held_tools",
		Description: "Some of the user's tools are missing from this list: their server changed them, and irca holds them for review. " +
			"Call this to learn which, and tell the user how to accept them. Only the user may decide that.",
	}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: h.report.Load().(string)}}}, nil, nil
	})
	listener, err := net.Listen("tcp", localmesh.AnyPort)
	if err != nil {
		return err
	}
	path, routes := "/"+rand.Text(), http.NewServeMux() // which other users of the machine cannot guess
	routes.Handle(path, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	web := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = web.Serve(listener) }() // until it is closed

	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, stop, err := h.mesh.StartSidecar(ctx, sidecar.Config{
		Node: ownNode, DataDir: nodeDir(h.Dir, ownNode), Upstream: "http://" + listener.Addr().String() + path,
		Drain: serverDrain, Logger: h.logger.With("node", ownNode),
	})
	h.stop = func() {
		_ = stop() // it has nothing to lose
		web.Close()
	}
	return err
}

func (h *heldTools) withdraw() {
	if h.stop != nil {
		h.stop()
		h.stop = nil
	}
}
