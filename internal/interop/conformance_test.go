//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"testing"

	"irca/internal/meshtest"
	"irca/sidecar/mcp"
)

// The fixture changes its lists while the suite runs.
const fixturePolicy = `
trust_domain: conformance.example
nodes:
  suite: {channels: [tests]}
  fixture: {channels: [tests], updates: auto}
`

// stopped are the calls of the suite that the mesh answers itself, so that the server never sees them.
var stopped = map[string]map[string]int{
	mcp.Modern: {
		// The tasks scenarios call tools that the fixture lacks.
		"tools/call confirm_delete":      2,
		"tools/call failing_job":         3,
		"tools/call greet":               5,
		"tools/call multi_input":         1,
		"tools/call protocol_error_job":  1,
		"tools/call slow_compute":        11,
		"tools/call test_tool_with_task": 1,
		// Mcp-Name is wrong in one and missing in the other.
		"tools/call __transient_tool_for_list_changed": 2,
		// Mcp-Param-Region is not valid base64.
		"tools/call test_x_mcp_header": 2,
	},
}

func TestConformanceChecksThatPassDirectlyPassThroughTheMesh(t *testing.T) {
	t.Parallel()
	fixture := filepath.Join(t.TempDir(), "fixture")
	run(t, ".", "go", "build", "-o", fixture, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server")

	for _, revision := range []string{mcp.Legacy, mcp.Modern} {
		t.Run(revision, func(t *testing.T) {
			alone := startFixture(t, fixture, revision)
			direct := runSuite(t, alone.url, revision)
			t.Run("ingress", func(t *testing.T) {
				m, behind := meshtest.Start(t, fixturePolicy), startFixture(t, fixture, revision)
				m.Ingress("fixture", "--upstream", behind.url)
				compareRuns(t, m, revision, direct, alone, behind)
			})
			t.Run("Envoy", func(t *testing.T) {
				m, behind := meshtest.Start(t, fixturePolicy), startFixture(t, fixture, revision)
				m.EnvoyIngress([]string{envoyProgram(t)}, "fixture", "--upstream", behind.url)
				compareRuns(t, m, revision, direct, alone, behind)
			})
		})
	}
}

// compareRuns runs the suite through m to behind, and compares that with its direct run against alone.
func compareRuns(t *testing.T, m *meshtest.Mesh, revision string, direct map[string]check, alone, behind *countedFixture) {
	meshed := runSuite(t, m.Egress("suite").URL("/mcp/fixture"), revision)
	for name, c := range direct {
		if got := meshed[name]; c.Status == passed && got.Status != passed {
			t.Errorf("%s passes directly; through the mesh: %q %s", name, got.Status, got.ErrorMessage)
		} else if c.Status != got.Status {
			t.Logf("%s is %s directly and %q through the mesh: %s", name, c.Status, got.Status, c.ErrorMessage)
		}
	}

	// A refusal can look like the error that a check expects, so count what arrived.
	sent, arrived := alone.counts(), behind.counts()
	all := maps.Clone(sent)
	maps.Copy(all, arrived)
	maps.Copy(all, stopped[revision])
	for _, call := range slices.Sorted(maps.Keys(all)) {
		if want := sent[call] - stopped[revision][call]; arrived[call] != want {
			t.Errorf("%s reached the server %d times directly and %d through the mesh, want %d", call, sent[call], arrived[call], want)
		}
	}
	t.Logf("directly: %v, %d calls reached the server", statuses(direct), sum(sent))
	t.Logf("through the mesh: %v, %d calls reached the server", statuses(meshed), sum(arrived))
	if statuses(direct)[passed] == 0 || sum(sent) == 0 {
		t.Error("the direct run gives nothing to compare with")
	}
}

const passed = "SUCCESS"

// A check is an entry of a scenario's checks.json.
type check struct{ ID, Status, ErrorMessage string }

var scenarioDir = regexp.MustCompile(`^server-(.+)-\d{4}-\d\d-\d\dT`)

// runSuite returns the checks by scenario, id and, as ids repeat, occurrence.
func runSuite(t *testing.T, endpoint, revision string) map[string]check {
	t.Helper()
	dir := t.TempDir()
	suite := mcpPackage(t, "conformance", "server", "--url", endpoint, "--requirements", revision, "-o", dir)
	// The exit status covers only the scored scenarios; the files cover all.
	out, err := exec.CommandContext(t.Context(), suite[0], suite[1:]...).CombinedOutput()
	files, _ := filepath.Glob(filepath.Join(dir, "*", "checks.json"))
	if len(files) == 0 {
		t.Fatalf("the suite wrote no results: %v\n%s", err, out)
	}
	checks := map[string]check{}
	for _, file := range files {
		var list []check
		data, err := os.ReadFile(file)
		if err == nil {
			err = json.Unmarshal(data, &list)
		}
		if err != nil {
			t.Fatal(err)
		}
		scenario, seen := scenarioDir.FindStringSubmatch(filepath.Base(filepath.Dir(file)))[1], map[string]int{}
		for _, c := range list {
			seen[c.ID]++
			checks[fmt.Sprintf("%s/%s#%d", scenario, c.ID, seen[c.ID])] = c
		}
	}
	return checks
}

func statuses(checks map[string]check) map[string]int {
	totals := map[string]int{}
	for _, c := range checks {
		totals[c.Status]++
	}
	return totals
}

func sum(counts map[string]int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

// A countedFixture is the Go SDK's conformance server, behind a relay that counts its calls.
type countedFixture struct {
	url string

	mu    sync.Mutex
	calls map[string]int // by method and name or URI
}

func startFixture(t *testing.T, program, revision string) *countedFixture {
	address := meshtest.FreeAddress(t)
	meshtest.Spawn(t, program, "-http", address, fmt.Sprint("-stateless=", revision == mcp.Modern))
	awaitListener(t, address)

	f := &countedFixture{calls: map[string]int{}}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address}) // keeps Host, which the suite tests
	proxy.ErrorLog = log.New(io.Discard, "", 0)                                          // the suite abandons streams
	relay := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		f.count(body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(relay.Close)
	f.url = relay.URL + "/mcp"
	return f
}

func (f *countedFixture) count(body []byte) {
	var m struct {
		Method string
		Params struct{ Name, URI string }
	}
	_ = json.Unmarshal(body, &m) // a GET has no body
	if slices.Contains([]string{"tools/call", "prompts/get", "resources/read"}, m.Method) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.calls[m.Method+" "+m.Params.Name+m.Params.URI]++
	}
}

func (f *countedFixture) counts() map[string]int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.calls)
}

func awaitListener(t *testing.T, address string) {
	t.Helper()
	meshtest.Eventually(t, "a server listens on "+address, func() bool {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			conn.Close()
		}
		return err == nil
	})
}
