package e2e

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"

	"irca/gateway/search/semantic"
	"irca/internal/meshtest"
	"irca/internal/wire"
)

const clinicSearchPolicy = `
trust_domain: clinic.example
nodes:
  agent: {channels: [care]}
  desk: {channels: [care], publisher: Front desk, trust: internal}
  annex: {channels: [care]}
  archive: {channels: [care]}
  secret: {channels: [other]}
`

// An embeddings endpoint gives each word a dimension, and knows two synonyms.
type embeddingsEndpoint struct {
	down    atomic.Bool
	release chan struct{} // a text with "slow" in it waits for this

	mu    sync.Mutex
	texts []string
}

func (e *embeddingsEndpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Input []string `json:"input"`
	}
	err := json.UnmarshalRead(r.Body, &request)
	all := strings.Join(request.Input, " ")
	if err != nil || e.down.Load() || r.Header.Get("Authorization") != "Bearer key" || strings.Contains(all, "indigestible") {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	if strings.Contains(all, "slow") {
		select {
		case <-e.release:
		case <-r.Context().Done():
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.texts = append(e.texts, request.Input...)
	var data []any
	for i, text := range request.Input {
		vector := make([]float32, 512)
		for word := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return r < 'a' || r > 'z' }) {
			word = cmp.Or(map[string]string{"schedule": "book", "visit": "appointment"}[word], word)
			vector[crc32.ChecksumIEEE([]byte(word))%512]++
		}
		data = append(data, map[string]any{"index": i, "embedding": vector})
	}
	_ = json.MarshalWrite(w, map[string]any{"data": data})
}

func (e *embeddingsEndpoint) embedded(part string) (count int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, text := range e.texts {
		if strings.Contains(text, part) {
			count++
		}
	}
	return count
}

func foundIn(t *testing.T, a meshtest.Answer) (found wire.Discovery) {
	t.Helper()
	if err := json.Unmarshal(a.MustBeOK(t).Structured().Raw(), &found); err != nil {
		t.Fatal(err)
	}
	return found
}

func leadsWith(found wire.Discovery, capability string) bool {
	return len(found.Matches) > 0 && found.Matches[0].Capability == capability
}

func TestSearchThroughAnEmbeddingsEndpoint(t *testing.T) {
	t.Parallel()
	endpoint := &embeddingsEndpoint{release: make(chan struct{})}
	server := httptest.NewServer(endpoint)
	t.Cleanup(server.Close)
	m := meshtest.Start(t, clinicSearchPolicy, "--embedder", "openai", "--embedder-url", server.URL, "--embedder-model", "toy", "--embedder-key", "key")
	agent := m.Egress("agent")
	serve := func(node string, tools ...string) *meshtest.Sidecar {
		return m.Ingress(node, "--upstream", meshtest.NewServer(t, tools...).URL)
	}
	byMeaning := func() bool {
		a := agent.Find("schedule visit")
		return a.OK() && leadsWith(foundIn(t, a), "desk/book_appointment")
	}
	booking := meshtest.Tool("book_appointment", "Book an appointment with a doctor")
	serve("desk", booking, meshtest.Tool("get_bill", "Return the unpaid invoices"),
		`{"name":"lookup","inputSchema":{"type":"object"},"_meta":{"fastmcp":{"tags":["radiology"]},"examples":["is the scan ready"]}}`)

	t.Run("a small catalogue is embedded when its sidecar is ready", func(t *testing.T) {
		found := foundIn(t, agent.Find("schedule visit"))
		if !leadsWith(found, "desk/book_appointment") || found.Verdict != "match" || found.Notice != "" ||
			found.Matches[0].Publisher != "Front desk" || found.Matches[0].Trust != "internal" {
			t.Errorf("got %+v", found)
		}
		for _, intent := range []string{"radiology", "scan ready?"} {
			if found := foundIn(t, agent.Find(intent)); !leadsWith(found, "desk/lookup") {
				t.Errorf("%s: got %+v", intent, found)
			}
		}
	})

	t.Run("hidden twins change nothing, and visible ones are pointed out", func(t *testing.T) {
		before := string(agent.Find("book a doctor").Structured().Raw())
		serve("secret", booking)
		if after := string(agent.Find("book a doctor").Structured().Raw()); after != before {
			t.Errorf("a hidden tool turned %s into %s", before, after)
		}
		if alike := m.Status().Search.Alike; len(alike) > 0 {
			t.Errorf("no channel shows these together: %v", alike)
		}
		twin := serve("annex", booking)
		if found := foundIn(t, agent.Find("book a doctor")); found.Verdict != "ambiguous" || !leadsWith(found, "annex/book_appointment") {
			t.Errorf("got %+v, want a tie broken by name", found)
		}
		if status := m.Operate("status"); !strings.Contains(status, "annex/book_appointment and desk/book_appointment") {
			t.Errorf("the status names no twins:\n%s", status)
		}
		without := m.Enrol("agent").Ask(wire.PathDiscover, wire.DiscoverRequest{Intent: "book a doctor", Without: []string{"annex"}})
		if strings.Contains(string(without.Body), "annex") || without.Message.Get("verdict").Text() != "match" {
			t.Errorf("without annex: %v", without)
		}
		twin.Stop()
		if after := string(agent.Find("book a doctor").Structured().Raw()); after != before {
			t.Errorf("a tool that has gone turned %s into %s", before, after)
		}
	})

	t.Run("a large registration stalls nothing, nor does a refused text", func(t *testing.T) {
		tools := []string{meshtest.Tool("a_first", "Something indigestible"), meshtest.Tool("shred_records", "A slow way to shred old records")}
		for i := range 400 {
			tools = append(tools, meshtest.Tool(fmt.Sprint("file_", i), "A slow filing cabinet"))
		}
		serve("archive", tools...)
		if found := foundIn(t, agent.Find("shred old records")); !leadsWith(found, "archive/shred_records") || found.Notice == "" || !byMeaning() {
			t.Errorf("got %+v, want it found by its words, with a notice", found)
		}
		agent.Call("desk/get_bill", "{}").MustBeOK(t)
		close(endpoint.release)
		meshtest.Eventually(t, "all but the refused text is embedded", func() bool { return m.Status().Search.Pending == 1 })
	})

	t.Run("an outage makes search lexical, until it ends", func(t *testing.T) {
		endpoint.down.Store(true)
		if found := foundIn(t, agent.Find("unpaid invoices")); !leadsWith(found, "desk/get_bill") || !strings.Contains(found.Notice, "lexical") {
			t.Errorf("got %+v", found)
		}
		if m.Status().Search.Problem == "" {
			t.Error("the status names no problem")
		}
		endpoint.down.Store(false)
		meshtest.Eventually(t, "search is semantic again", byMeaning)
	})

	t.Run("a restart embeds nothing, and a damaged cache costs only time", func(t *testing.T) {
		before := endpoint.embedded(":")
		m.Gateway.Kill()
		m.StartGateway()
		meshtest.Eventually(t, "search is semantic again", byMeaning)
		if after := endpoint.embedded(":"); after != before {
			t.Errorf("%d texts were embedded again", after-before)
		}
		m.Gateway.Stop()
		cache := filepath.Join(m.Data, semantic.FileName)
		if stored, err := os.ReadFile(cache); err != nil || strings.Contains(string(stored)+m.Gateway.Log(), "schedule visit") {
			t.Errorf("an intent was kept, or the cache cannot be read: %v", err)
		}
		if err := os.WriteFile(cache, slices.Repeat([]byte("junk"), 2000), 0o600); err != nil {
			t.Fatal(err)
		}
		m.StartGateway()
		m.Gateway.WaitLog("it is safe to delete")
		meshtest.Eventually(t, "search is semantic again", byMeaning)
	})
}

func TestSearchIsLexicalWhileTheModelIsMissing(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(hub.Close)
	m := meshtest.Start(t, clinicSearchPolicy)
	m.Gateway.Stop()
	m.Gateway = meshtest.Spawn(t, "env", "HF_ENDPOINT="+hub.URL, meshtest.Binary(), "gateway", "--data", m.Data, "--policy", m.PolicyFile,
		"--listen", m.Address, "--embedder", "local", "--model-cache", t.TempDir())
	m.Gateway.WaitLog(meshtest.GatewayReady)
	m.Gateway.WaitLog("search is lexical until the embedding model works")
	first := requests.Load()

	m.Ingress("desk", "--upstream", meshtest.NewServer(t, meshtest.Tool("book_appointment", "Book an appointment")).URL)
	if found := foundIn(t, m.Egress("agent").Find("book an appointment")); found.Verdict != "match" || !strings.Contains(found.Notice, "lexical") {
		t.Errorf("got %+v", found)
	}
	if status := m.Operate("status"); !strings.Contains(status, "Search is lexical until the embedding model works") {
		t.Errorf("the status does not say so:\n%s", status)
	}
	meshtest.Eventually(t, "the gateway tries again", func() bool { return requests.Load() > first })
}

func TestBadSearchFlagsStopTheGateway(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string]string{"--embedder=bm25": "use local, openai or lexical", "--embedder=openai": "model", "--match-confidence=75": "at most 1"} {
		mustPrint(t, meshtest.Run(t, "gateway", "--data", t.TempDir(), "--policy", "policy.yaml", flag), 1, want)
	}
}
