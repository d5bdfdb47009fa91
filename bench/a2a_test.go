package bench

import (
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/strictjson"
	"irca/sidecar/mcp"
)

const agentPolicy = `
trust_domain: shop.example
nodes:
  agent:
    channels: [sales]
  shop:
    channels: [sales]
`

const agentCard = `{"name":"Shop","description":"Takes orders","version":"1","capabilities":{},` +
	`"defaultInputModes":["text/plain"],"defaultOutputModes":["text/plain"],` +
	`"skills":[{"id":"order","name":"Order","description":"Processes an order","tags":["sales"]}],` +
	`"supportedInterfaces":[{"url":"http://%s/rpc","protocolBinding":"JSONRPC","protocolVersion":"1.0"}]}`

// BenchmarkA2A sends messages through the whole path. Each is a write, and starts a task in a new context.
func BenchmarkA2A(b *testing.B) {
	agent := httptest.NewServer(http.HandlerFunc(serveAgent))
	b.Cleanup(agent.Close)
	for _, load := range []struct{ size, calls int }{{100, 400}, {64 << 10, 100}} {
		m := meshtest.Start(b, agentPolicy, profilingFlags()...)
		s := shop{m, m.Ingress("shop", append(profilingFlags(), "--upstream", agent.URL, "--protocol", "a2a")...)}
		comparePaths(b, fmt.Sprintf("A2A 1.0 over JSON-RPC: %d bytes of text", load.size), []subject{
			{name: "direct", conns: connect(b, 1, agent.Listener.Addr().String(), nil), prepare: messages("/rpc", load.size)},
			s.through(b, fmt.Sprintf("/a2a/NODE, %d bytes", load.size), messages("/a2a/shop", load.size)),
		}, always(load.calls))
	}
}

// serveAgent completes each task at once, with the CRC-32 of the message's parts.
func serveAgent(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", mcp.JSON)
	if r.Method == http.MethodGet {
		fmt.Fprintf(w, agentCard, r.Host)
		return
	}
	body, _ := io.ReadAll(r.Body)
	request, _ := strictjson.Parse(body)
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"task":{"id":%q,"contextId":%q,"status":{"state":"TASK_STATE_COMPLETED"},`+
		`"artifacts":[{"artifactId":"1","parts":[{"text":"checksum %08x"}]}]}}}`,
		request.Get("id").Raw(), rand.Text(), rand.Text(), crc32.ChecksumIEEE(request.Get("params").Get("message").Get("parts").Raw()))
}

func messages(path string, size int) func(n int) []call {
	return each(func(int) call {
		id := rand.Text()
		parts := fmt.Sprintf(`[{"text":"%s%s"}]`, id, strings.Repeat("a", size-len(id)))
		return newCall(path, meshtest.Request{
			Header: http.Header{"Content-Type": {mcp.JSON}, "A2A-Version": {"1.0"}},
			Body:   fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"SendMessage","params":{"message":{"messageId":%q,"role":"ROLE_USER","parts":%s}}}`, id, parts),
		}, echoes(parts))
	})
}
