//go:build interop

package interop

import (
	"bytes"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"irca/internal/meshtest"
	"irca/internal/pytool"
)

func TestFrameworksListAndCallToolsThroughTheMesh(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, `
trust_domain: shop.example
nodes:
  agent: {channels: [sales]}
  shop:
    channels: [sales]
    tools:
      wipe: {channels: [admin]}
`)
	shop := meshtest.NewServer(t, meshtest.Tool("order", "Order an item from the warehouse."), meshtest.Tool("wipe", "Wipe the warehouse."))
	m.Ingress("shop", "--upstream", shop.URL)
	agent := m.Egress("agent")

	for _, framework := range []string{"langgraph", "adk"} {
		t.Run(framework, func(t *testing.T) {
			item := object{"item": "a book on " + framework}
			visits := []object{
				{"url": agent.URL("/mcp"), "calls": []object{
					{"name": "find_tools", "args": object{"intent": "order an item"}},
					{"name": "call_tool", "args": object{"capability": "shop/order", "arguments": item}},
					{"name": "call_tool", "args": object{"capability": "shop/wipe"}},
				}},
				{"url": agent.URL("/mcp/all"), "calls": []object{{"name": "shop__order", "args": item}}},
			}
			before := len(shop.Calls())
			want := []struct{ Tools, Results []string }{
				{[]string{"call_tool", "find_tools"}, []string{`"capability":"shop/order"`, fmt.Sprint("call ", before+1), "shop/wipe was not found"}},
				{[]string{"shop__order"}, []string{fmt.Sprint("call ", before+2)}},
			}

			var stderr bytes.Buffer
			cmd := exec.CommandContext(t.Context(), pytool.Python(t), "testdata/frameworks.py", framework, encode(visits))
			cmd.Env, cmd.Stderr = append(meshtest.Environ(), "PYTHONPATH=../.."), &stderr
			out, err := cmd.Output()
			lines := slices.Collect(bytes.Lines(out))
			if err != nil || len(lines) != len(want) {
				t.Fatalf("%v\n%s%s", err, out, &stderr)
			}

			for i, line := range lines {
				var got struct{ Tools, Results []string }
				if err := json.Unmarshal(line, &got, json.MatchCaseInsensitiveNames(true)); err != nil {
					t.Fatal(err)
				}
				slices.Sort(got.Tools)
				if !slices.Equal(got.Tools, want[i].Tools) || !slices.EqualFunc(got.Results, want[i].Results, strings.Contains) {
					t.Errorf("at %s the model got %q, want %q", visits[i]["url"], got, want[i])
				}
			}
			for _, c := range shop.Calls()[before:] {
				if c.Name != "order" || string(c.Arguments) != encode(item) {
					t.Errorf("the server got %s %s", c.Name, c.Arguments)
				}
			}
		})
	}
}
