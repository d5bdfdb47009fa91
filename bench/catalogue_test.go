package bench

import (
	"fmt"
	"strings"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/strictjson"
	"irca/sidecar/egress"
	"irca/sidecar/mcp"
)

// The 10,000 generated tools are the combinations of these words.
var (
	verbs   = strings.Fields("approve archive audit cancel close compare copy export forecast import lock merge print publish reject rename restore schedule split translate")
	objects = strings.Fields("account budget campaign claim contract coupon delivery deposit discount invoice lease licence loan meeting parcel payment pension quota receipt refund salary shipment survey ticket voucher")
	regions = strings.Fields("argentina australia brazil canada chile denmark egypt finland france germany india ireland italy japan kenya mexico norway peru spain sweden")
)

func generatedTool(i int) (name, task string) {
	verb, object, region := verbs[i%len(verbs)], objects[i/len(verbs)%len(objects)], regions[i/len(verbs)/len(objects)]
	return verb + "_" + object + "_" + region, verb + " the " + object + " of a customer in " + region
}

func generatedTools(n int) (definitions []string) {
	for i := range n {
		name, task := generatedTool(i)
		definitions = append(definitions, definition(name, "Use this to "+task+". Returns the record with its status and history."))
	}
	return definitions
}

// BenchmarkCatalogue measures finding and listing tools, in a small mesh and a large one.
func BenchmarkCatalogue(b *testing.B) {
	var subjects []subject
	calls := map[string]int{}
	firsts := newTable(b, "The first tools/list of /mcp/all at an egress. Later ones fetch the definitions only if they have changed.", "tools", "ms")
	for _, load := range []struct{ tools, finds, lists int }{{100, 300, 100}, {scaled(10_000), 100, 2}} {
		upstream := startUpstream(b, generatedTools(load.tools))
		find := startShop(b, upstream).through(b, fmt.Sprintf("find_tools, %d tools", load.tools), finds(load.tools))
		listed := startShop(b, upstream)
		var first series
		for range rounds() {
			fresh := listed.Egress("agent")
			elapsed, err := lists(egress.PathAll, load.tools)(1)[0].time(b.Context(), connect(b, 1, fresh.Address, nil)[0])
			must(b, err)
			first = append(first, millis(elapsed))
			fresh.Kill()
		}
		firsts.row(load.tools, first)
		list := listed.through(b, fmt.Sprintf("tools/list of /mcp/all, %d tools", load.tools), lists(egress.PathAll, load.tools))
		node := startShop(b, upstream).through(b, fmt.Sprintf("tools/list of /mcp/NODE, %d tools", load.tools), lists("/mcp/shop", load.tools))
		subjects = append(subjects, find, list, node)
		calls[find.name], calls[list.name], calls[node.name] = load.finds, load.lists, load.lists
	}
	firsts.print()
	comparePaths(b, "Catalogue: finding and listing tools", subjects, func(s subject) int { return scaled(calls[s.name]) })
}

// finds returns searches that are spread over the tools. Each must rank its tool first.
func finds(tools int) func(n int) []call {
	const stride = 7919 // a prime
	return each(func(i int) call {
		name, task := generatedTool(i * stride % tools)
		request := meshtest.NewCall(egress.FindTools, fmt.Sprintf(`{"intent":"I need to %s"}`, task))
		return newCall(egress.PathTools, request, func(answer []byte) bool {
			message, _ := strictjson.Parse(answer)
			for first := range message.Get("result").Get("structuredContent").Get("matches").Elements() {
				return first.Get("capability").Text() == "shop/"+name
			}
			return false
		})
	})
}

// lists returns requests for the list, which must name every tool.
func lists(path string, tools int) func(n int) []call {
	return each(func(int) call {
		return newCall(path, meshtest.NewRequest(mcp.MethodListTools, ""), func(answer []byte) bool {
			message, _ := strictjson.Parse(answer)
			names := map[string]bool{}
			for tool := range message.Get("result").Get("tools").Elements() {
				names[tool.Get("name").Text()] = true
			}
			return len(names) == tools
		})
	})
}
