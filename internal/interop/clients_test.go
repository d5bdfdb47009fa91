//go:build interop

package interop

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"irca/internal/meshtest"
	"irca/internal/pytool"
	"irca/sidecar/mcp"
)

const visitTimeout = 2 * time.Minute

type object = map[string]any

// A visit is one connection of a client, to a URL or to a command that it starts.
// The scripts in testdata take a JSON list of visits, and print a report on each.
type visit struct {
	URL     string   `json:"url,omitempty"`
	Command []string `json:"command,omitempty"`
	Root    string   `json:"root"` // the client's answer to roots/list
	Steps   []step   `json:"steps"`
}

// A step is a request.
type step struct {
	Method string `json:"method"`
	Params object `json:"params"`
	Events int    `json:"events"` // how many notifications, elicitations and samplings it brings

	want       string // in the direct answer, so that two failures do not pass as equal
	ownSession bool
	invalid    bool
}

// A report is what a client saw in a visit.
type report struct {
	Version string
	Server  any // its name, capabilities and instructions
	Answers []answer
}

type answer struct {
	Result object
	Error  string
	Events []string
}

type client func(*testing.T, []visit) []report

// script is a client that is a program of its own.
func script(command ...string) client {
	return func(t *testing.T, visits []visit) []report {
		ctx, cancel := context.WithTimeout(t.Context(), visitTimeout)
		defer cancel()
		var stderr bytes.Buffer
		cmd := exec.CommandContext(ctx, command[0], slices.Concat(command[1:], []string{encode(visits)})...)
		cmd.Env, cmd.Stderr, cmd.WaitDelay = []string{}, &stderr, time.Second
		out, err := cmd.Output()
		var reports []report
		lines := "[" + strings.ReplaceAll(strings.TrimSpace(string(out)), "\n", ",") + "]"
		if err != nil || json.Unmarshal([]byte(lines), &reports) != nil || len(reports) != len(visits) {
			t.Fatalf("%q: %v\n%.300s\n%s", command, err, out, &stderr)
		}
		return reports
	}
}

const peersPolicy = `
trust_domain: interop.example
nodes:
  "*": {channels: [tests]}
`

func TestClientsSeeThroughTheMeshWhatTheySeeDirectly(t *testing.T) {
	t.Parallel()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	library, everything := fastMCP(t), serverEverything(t)
	servers := []server{library, everything, serverFilesystem(t, dir)}
	m := meshtest.Start(t, peersPolicy)
	for _, s := range servers {
		if s.url != "" {
			m.Ingress(s.node, "--upstream", s.url)
		} else {
			m.Ingress(s.node, append([]string{"--"}, s.command...)...)
		}
	}
	egress, root := m.Egress("agent"), "file://"+dir
	typeScript1 := script(node(t), "testdata/client.js", "1")

	for _, c := range []struct {
		name   string
		visit  client
		modern bool
	}{
		{"Python", script(pytool.Python(t), "testdata/client.py"), true},
		{"TypeScript 1", typeScript1, false},
		{"TypeScript 2", script(node(t), "testdata/client.js", "2"), false},
		{"TypeScript 2 negotiating", script(node(t), "testdata/client.js", "2-auto"), true},
		{"Go", goClient, true},
	} {
		for _, s := range servers {
			t.Run(c.name+"/"+s.node, func(t *testing.T) {
				version := mcp.Legacy
				if c.modern && s.modern {
					version = mcp.Modern
				}
				if got := compare(t, c.visit, s, egress, root).Version; got != version {
					t.Errorf("the revision at /mcp/%s is %q, want %s", s.node, got, version)
				}
			})
		}
	}

	t.Run("TypeScript 1/a task that elicits", func(t *testing.T) {
		research := call("simulate-research-query", "Report: python (User accepted", object{"topic": "python", "ambiguous": true})
		research.Params["task"] = object{"ttl": 60000}
		everything.steps = []step{research.withEvents(2).onlyAtNode()}
		compare(t, typeScript1, everything, egress, root)
	})

	t.Run("OpenAI Agents SDK/library", func(t *testing.T) {
		// The adapter gives a model only tools and their content, and answers no questions.
		library.steps = slices.DeleteFunc(slices.Clone(library.steps), func(s step) bool {
			return !strings.HasPrefix(s.Method, "tools/") || s.Events > 0 || s.invalid
		})
		compare(t, script(pytool.Python(t), "testdata/openai_agent.py"), library, egress, "")
	})
}

// compare has a client use a server directly and at each endpoint of an egress. It returns the report on /mcp/NODE.
func compare(t *testing.T, c client, s server, egress *meshtest.Sidecar, root string) report {
	var calls []int // the steps that /mcp/all and call_tool can make
	all := []step{list("tools", s.node+"__")}
	mesh := []step{call("find_tools", s.node+"/", object{"intent": s.intent})}
	for i, original := range s.steps {
		if original.Method != "tools/call" || original.ownSession {
			continue
		}
		name := original.Params["name"].(string)
		prefixed, wrapped := original, original
		prefixed.Params, wrapped.Params = maps.Clone(original.Params), maps.Clone(original.Params)
		prefixed.Params["name"] = s.node + "__" + name
		wrapped.Params["name"] = "call_tool"
		wrapped.Params["arguments"] = object{"capability": s.node + "/" + name, "arguments": original.Params["arguments"]}
		calls, all, mesh = append(calls, i), append(all, prefixed), append(mesh, wrapped)
	}
	visits := []visit{
		{s.url, s.command, root, s.steps},
		{egress.URL("/mcp/" + s.node), nil, root, s.steps},
		{egress.URL("/mcp/all"), nil, root, all},
		{egress.URL("/mcp"), nil, root, mesh},
	}
	reports := c(t, visits)
	direct, atNode := reports[0], reports[1]

	same(t, "the server's description", direct.Server, atNode.Server)
	for i, step := range s.steps {
		step.expect(t, direct.Answers[i])
		step.match(t, visits[1].URL, direct.Answers[i], atNode.Answers[i])
	}
	for v := 2; v < len(visits); v++ {
		visits[v].Steps[0].expect(t, reports[v].Answers[0])
		for n, i := range calls {
			s.steps[i].match(t, visits[v].URL, direct.Answers[i].outcome(), reports[v].Answers[n+1].outcome())
		}
	}
	return atNode
}

func (s step) String() string { return s.Method + " " + encode(s.Params) }

func (s step) expect(t *testing.T, a answer) {
	t.Helper()
	if a.Error != "" || len(a.Events) != s.Events || !strings.Contains(encode(a), s.want) {
		t.Errorf("%v gave %.600s, want %q and %d events", s, encode(a), s.want, s.Events)
	}
}

func (s step) match(t *testing.T, url string, direct, meshed answer) {
	t.Helper()
	if s.invalid {
		s.expect(t, meshed)
	} else {
		same(t, url+" "+s.String(), direct, meshed)
	}
}

// outcome leaves out what depends on the era, which need not be the server's at /mcp and /mcp/all.
func (a answer) outcome() answer {
	a.Result = maps.Clone(a.Result)
	delete(a.Result, "_meta")
	delete(a.Result, "resultType")
	return a
}

// same fails the test unless two values are equal as JSON, and shows where they part.
func same(t *testing.T, what string, direct, meshed any) {
	t.Helper()
	a, b := encode(direct), encode(meshed)
	if a == b {
		return
	}
	at := 0
	for at < min(len(a), len(b)) && a[at] == b[at] {
		at++
	}
	at = max(0, at-80)
	t.Errorf("%s\n        directly: %.300s\nthrough the mesh: %.300s", what, a[at:], b[at:])
}

func encode(v any) string {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(err)
	}
	return strings.TrimSpace(b.String())
}
