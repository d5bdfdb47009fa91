package bench

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/strictjson"
	"irca/sidecar/mcp"
)

const shopPolicy = `
trust_domain: shop.example
nodes:
  agent:
    channels: [sales]
  "worker-*":
    channels: [sales]
  shop:
    channels: [sales]
    tools:
      quote: {effect: read, binding: scoped}
      check: {effect: read}
`

// A kind of call is a tool of the shop. They differ only in their policy.
type kind struct{ name, tool string }

var (
	scopedRead   = kind{"scoped read", "quote"}
	exactRead    = kind{"exact read", "check"}
	durableWrite = kind{"durable write", "order"}
	keyedWrite   = kind{"write with a key", "order"} // the caller's, so that its claim is synced as well
	kinds        = []kind{scopedRead, exactRead, durableWrite}
)

const orderSchema = `{"type":"object","additionalProperties":false,"required":["customer_id","currency","items"],"properties":{` +
	`"customer_id":{"type":"integer","minimum":1,"description":"The customer's number."},` +
	`"currency":{"type":"string","enum":["EUR","GBP","USD"]},` +
	`"note":{"anyOf":[{"type":"string","maxLength":500},{"type":"null"}],"default":null},` +
	`"items":{"type":"array","minItems":1,"items":{"$ref":"#/$defs/Item"}}},` +
	`"$defs":{"Item":{"type":"object","required":["sku","quantity"],"properties":{` +
	`"sku":{"type":"string","pattern":"^[A-Z]{2}-[0-9]+$"},"quantity":{"type":"integer","minimum":1},"label":{"type":"string"}}}}}`

func definition(name, description string) string {
	return fmt.Sprintf(`{"name":%q,"description":%q,"inputSchema":%s}`, name, description, orderSchema)
}

func shopTools() (definitions []string) {
	for _, k := range kinds {
		definitions = append(definitions, definition(k.tool, "Process an order as a "+k.name))
	}
	return definitions
}

// oneItem is the size of the smallest order.
const oneItem = 0

// order returns the i-th caller's arguments, with as many items as it takes to reach size bytes.
func order(i, size int) string {
	text := fmt.Appendf(nil, `{"customer_id":%d,"currency":"EUR","note":"Leave it at the front desk","items":[`, i+1)
	for item := 0; item == 0 || len(text) < size; item++ {
		text = fmt.Appendf(text, `{"sku":"AB-%d","quantity":%d,"label":"Recycled paper, A4, 500 sheets"},`, 1000+item, 1+item%9)
	}
	return string(text[:len(text)-1]) + "]}"
}

// echoes accepts only the upstream's answer to these arguments.
func echoes(arguments string) func([]byte) bool {
	want := fmt.Appendf(nil, `"text":"checksum %08x"`, crc32.ChecksumIEEE([]byte(arguments)))
	return func(answer []byte) bool { return bytes.Contains(answer, want) }
}

// orders returns plain calls of a tool, each with arguments of its own.
func orders(path, tool string, size int) func(n int) []call {
	return each(func(i int) call {
		arguments := order(i, size)
		return newCall(path, meshtest.NewCall(tool, arguments), echoes(arguments))
	})
}

func startUpstream(b *testing.B, definitions []string) (address string) {
	file := filepath.Join(b.TempDir(), "tools.json")
	must(b, os.WriteFile(file, []byte("["+strings.Join(definitions, ",")+"]"), 0o600))
	_, address = startProgram(b, "upstream", "-tools", file)
	return address
}

// A shop is a gateway and one ingress, with default settings and metrics on.
type shop struct {
	*meshtest.Mesh
	ingress *meshtest.Sidecar
}

func startShop(b *testing.B, upstream string) shop {
	m := meshtest.Start(b, shopPolicy, profilingFlags()...)
	return shop{m, m.Ingress("shop", append(profilingFlags(), "--upstream", "http://"+upstream+"/mcp")...)}
}

// through returns the subject of calls that enter the shop's mesh by a new egress.
func (s shop) through(b *testing.B, name string, prepare func(int) []call) subject {
	egress := s.Egress("agent", profilingFlags()...)
	return subject{name, s.path(measured("egress", egress.Process)), connect(b, busy, egress.Address, nil), prepare}
}

func (s shop) path(egress process) []process {
	return []process{egress, measured("gateway", s.Gateway), measured("ingress", s.ingress.Process)}
}

// startShopWith starts a server that lists the shop's tools, and leaves each call of one to answer.
func startShopWith(b *testing.B, answer func(w http.ResponseWriter, r *http.Request, request strictjson.Value)) (address string) {
	lister := meshtest.NewServer(b, shopTools()...)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(mcp.MethodHeader) != mcp.MethodCallTool {
			lister.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		request, _ := strictjson.Parse(body)
		answer(w, r, request)
	}))
	b.Cleanup(server.Close)
	return server.Listener.Addr().String()
}
