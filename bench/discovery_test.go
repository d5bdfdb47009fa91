package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"irca/gateway/embed"
	"irca/internal/meshtest"
	"irca/internal/strictjson"
	"irca/sidecar/egress"
	"irca/sidecar/mcp"
)

// variants returns n real tools, with names of their own. Once all are used they come again, each for another team.
func variants(b *testing.B, tools []tool, from, n int) (definitions []string) {
	for i := from; i < from+n; i++ {
		t := tools[i%len(tools)]
		t.Name = fmt.Sprintf("%s_%d", strings.ReplaceAll(t.Name, " ", "_"), i)
		if team := i / len(tools); team > 0 {
			t.Description += fmt.Sprintf(" For the %s team in %s.", objects[team%len(objects)], regions[team%len(regions)])
		}
		definitions = append(definitions, string(t.definition(b)))
	}
	return definitions
}

// serve adds a node, and waits until its tools are embedded.
func serve(b *testing.B, m *meshtest.Mesh, node string, definitions []string) {
	m.Ingress(node, "--upstream", "http://"+startUpstream(b, definitions)+"/mcp")
	for status := m.Status().Search; status.Model == "" || status.Pending > 0; status = m.Status().Search {
		if status.Model != "" && status.Problem != "" {
			b.Fatal(status.Problem)
		}
		time.Sleep(time.Second)
	}
}

func searchFor(b *testing.B, intent string) call {
	request := meshtest.NewCall(egress.FindTools, `{"intent":`+string(strictjson.AppendQuote(nil, intent))+`}`)
	return newCall(egress.PathTools, request, func(answer []byte) bool {
		message, err := strictjson.Parse(answer)
		must(b, err)
		found := message.Get("result").Get("structuredContent")
		return len(slices.Collect(found.Get("matches").Elements())) == 5 && !found.Get("notice").Exists()
	})
}

// someQueries returns n of each set's queries.
func someQueries(sets []dataSet, n int) (some []string) {
	for _, set := range sets {
		for i := range n {
			some = append(some, set.queries[i*len(set.queries)/n].Text)
		}
	}
	return some
}

// BenchmarkEmbedding times one query at a time on one thread, tokenising included.
func BenchmarkEmbedding(b *testing.B) {
	sets, _ := readRetrieval(b)
	p, embedder, queries := startPeers(b), openModel(b, embed.DefaultModel), someQueries(sets, scaled(100))
	var ours, theirs series
	for range rounds() {
		var times series
		for _, q := range queries {
			start := time.Now()
			_, err := embedder.Query(b.Context(), q)
			times = append(times, micros(time.Since(start)))
			must(b, err)
		}
		ours = append(ours, times.quantile(0.5))
		p.call("time_onnx", queries, &times)
		theirs = append(theirs, times.quantile(0.5))
	}
	t := newTable(b, "Embedding a query on one thread: median µs.", "irca", "ONNX Runtime fp32", "ratio")
	t.row(ours, theirs, ours.over(theirs))
	t.print()
}

// BenchmarkDiscovery times find_tools through an egress, and a gateway's restart, as its mesh grows.
func BenchmarkDiscovery(b *testing.B) {
	sets, tools := readRetrieval(b)
	for _, set := range sets {
		tools = append(tools, set.tools...)
	}
	p, queries := startPeers(b), someQueries(sets, scaled(100))
	openModel(b, embed.DefaultModel) // so that it is cached
	m := meshtest.Start(b, shopPolicy, append(profilingFlags(), "--embedder", embed.Local)...)
	agent := m.Egress("agent")
	searches := subject{name: "find_tools", conns: connect(b, 1, agent.Address, nil), prepare: each(func(i int) call { return searchFor(b, queries[i]) })}

	t := newTable(b, "Discovery: irca's whole find_tools, beside the embed and search alone of sentence-transformers and FAISS.",
		"capabilities", "irca p50 µs", "p99", "original p50 µs", "ratio", "gateway MB", "original MB", "restart to ready, ms", "to first search, ms")
	perNode, size := scaled(10_000), 0
	for _, nodes := range []int{1, 10} {
		for ; size < nodes*perNode; size += perNode {
			serve(b, m, fmt.Sprint("worker-", size), variants(b, tools, size, perNode))
		}
		// A flat index takes the same time whatever it holds, so the peer embeds each tool once.
		p.call("index", slices.Repeat(plainTexts(tools), size/len(tools)+1)[:size], new(any))
		var ours, tail, theirs, ready, searched series
		for range rounds() {
			times := searches.run(b, 1, searches.prepare(len(queries)))
			ours, tail = append(ours, times.quantile(0.5)), append(tail, times.quantile(0.99))
			p.call("time_search", queries, &times)
			theirs = append(theirs, times.quantile(0.5))
		}
		gateway := measured("gateway", m.Gateway)
		profile(b, fmt.Sprint("find_tools ", size), []process{gateway}, func() { searches.run(b, 1, searches.prepare(len(queries))) })
		memory := gateway.megabytes(b, resident)
		for range rounds() {
			toReady, toSearch := timeRestart(b, m, searches, searchFor(b, queries[0]))
			ready, searched = append(ready, millis(toReady)), append(searched, millis(toSearch))
		}
		t.row(size, ours, tail, theirs, ours.over(theirs), memory, p.megabytes(b, resident), ready, searched)
	}
	t.print()
}

// timeRestart returns how long after exec the gateway is ready, and has answered a search by meaning.
func timeRestart(b *testing.B, m *meshtest.Mesh, s subject, search call) (ready, searched time.Duration) {
	m.Gateway.Stop()
	before, start := strings.Count(m.Gateway.Log(), meshtest.GatewayReady), time.Now()
	m.Gateway.Start()
	until := func(done func() bool) time.Duration {
		for !done() {
			if time.Sleep(time.Millisecond); time.Since(start) > meshtest.Patience {
				b.Fatal("the gateway did not come back")
			}
		}
		return time.Since(start)
	}
	return until(func() bool { return strings.Count(m.Gateway.Log(), meshtest.GatewayReady) > before }),
		until(func() bool { _, err := search.time(b.Context(), s.conns[0]); return err == nil })
}

// BenchmarkContext measures how much an agent must read before it can call a tool.
func BenchmarkContext(b *testing.B) {
	sets, tools := readRetrieval(b)
	t := newTable(b, "Bytes that an agent reads: the list of tools, and for /mcp the median answer to one search.", "tools", "/mcp/all", "/mcp", "ratio")
	for _, size := range []int{50, 500, len(tools)} {
		var some []tool
		for i := range size {
			some = append(some, tools[i*len(tools)/size])
		}
		m := meshtest.Start(b, shopPolicy, "--embedder", embed.Local)
		serve(b, m, "shop", variants(b, some, 0, size))
		agent := m.Egress("agent")
		list := func(path string, want int) float64 {
			listed := agent.Send(path, meshtest.NewRequest(mcp.MethodListTools, "")).MustBeOK(b).Message.Get("result").Get("tools")
			if got := len(slices.Collect(listed.Elements())); got != want {
				b.Fatalf("%s lists %d tools, not %d", path, got, want)
			}
			return float64(len(listed.Raw()))
		}
		var answers series
		for _, intent := range someQueries(sets, 50) {
			answers = append(answers, float64(len(agent.Find(intent).MustBeOK(b).Structured().Raw())))
		}
		all, two := list(egress.PathAll, size), list(egress.PathTools, 2)+answers.quantile(0.5)
		t.row(size, all, two, all/two)
	}
	t.print()
}
