package meshtest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"irca/sidecar/mcp"
)

// A Call is one tools/call as a Server received it.
type Call struct {
	Name      string
	Arguments json.RawMessage
	Header    http.Header
	Body      []byte
}

// A Server is a small modern MCP server that remembers what reached it. A tool
// answers with its arguments and the call's number. One that gets "hold":true
// first sends progress, and answers after Release; if its client leaves, it counts that.
type Server struct {
	*httptest.Server

	mu        sync.Mutex
	tools     []json.RawMessage
	calls     []Call
	others    []string
	release   chan struct{}
	cancelled int
}

// Tool returns the definition of a tool that takes any object.
func Tool(name, description string) string {
	return fmt.Sprintf(`{"name":%q,"description":%q,"inputSchema":{"type":"object"}}`, name, description)
}

// NewServer starts a server with the given tool definitions.
func NewServer(t testing.TB, tools ...string) *Server {
	s := &Server{release: make(chan struct{})}
	s.SetTools(tools...)
	s.Server = httptest.NewServer(s)
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s
}

// SetTools replaces the tool definitions.
func (s *Server) SetTools(tools ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tools = []json.RawMessage{}
	for _, tool := range tools {
		s.tools = append(s.tools, json.RawMessage(tool))
	}
}

// Calls returns the calls so far.
func (s *Server) Calls() []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

// Others returns the method of every other request from a caller, well-formed or not.
func (s *Server) Others() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.others)
}

// Cancelled returns how many held calls their clients have left.
func (s *Server) Cancelled() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cancelled
}

// Release lets the calls that are held now answer.
func (s *Server) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.release)
	s.release = make(chan struct{})
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var m struct {
		ID     json.RawMessage
		Method string
		Params struct {
			Name      string
			Arguments json.RawMessage
			Meta      struct{ ProgressToken json.RawMessage } `json:"_meta"`
		}
	}
	_ = json.Unmarshal(body, &m) // what does not parse is recorded with no method
	answer := func(result string) string {
		return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete"%s}}`, m.ID, result)
	}
	w.Header().Set("Content-Type", mcp.JSON)

	s.mu.Lock()
	tools, _ := json.Marshal(s.tools)
	if m.Method == mcp.MethodCallTool {
		s.calls = append(s.calls, Call{m.Params.Name, m.Params.Arguments, r.Header, body})
	} else if r.Header.Get("Irca-Decision") != "" {
		s.others = append(s.others, m.Method)
	}
	number, release := len(s.calls), s.release
	s.mu.Unlock()

	switch m.Method {
	case mcp.MethodDiscover:
		fmt.Fprint(w, answer(`,"supportedVersions":["`+mcp.Modern+`"],"capabilities":{"tools":{}},"ttlMs":0,"cacheScope":"private"`))
	case mcp.MethodListTools:
		fmt.Fprint(w, answer(`,"tools":`+string(tools)))
	case mcp.MethodCallTool:
		var arguments struct{ Hold, Fail bool }
		_ = json.Unmarshal(m.Params.Arguments, &arguments)
		echo, _ := json.Marshal(map[string]any{"number": number, "arguments": m.Params.Arguments})
		result := answer(fmt.Sprintf(`,"isError":%t,"content":[{"type":"text","text":"call %d"}],"structuredContent":%s`, arguments.Fail, number, echo))
		if arguments.Hold {
			s.hold(w, r, m.Params.Meta.ProgressToken, release, result)
		} else {
			fmt.Fprint(w, result)
		}
	default:
		fmt.Fprint(w, answer(""))
	}
}

func (s *Server) hold(w http.ResponseWriter, r *http.Request, token json.RawMessage, release <-chan struct{}, result string) {
	if token == nil {
		token = []byte("0")
	}
	w.Header().Set("Content-Type", mcp.EventStream)
	fmt.Fprintf(w, "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/progress\",\"params\":{\"progressToken\":%s,\"progress\":1}}\n\n", token)
	w.(http.Flusher).Flush()
	select {
	case <-release:
		fmt.Fprintf(w, "data: %s\n\n", result)
	case <-r.Context().Done():
		s.mu.Lock()
		defer s.mu.Unlock()
		s.cancelled++
	}
}
