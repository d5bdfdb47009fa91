package chaos

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"irca/internal/meshtest"
	"irca/sidecar/ingress"
	"irca/sidecar/mcp"
)

// An effect is one run of the tool "pay".
type effect struct {
	write    int    // its argument
	request  string // the traceparent of the agent's request
	decision string
}

// A counter is a server that remembers its effects, and does nothing to keep
// them from repeating. It answers with the effect's place in its list.
type counter struct {
	*httptest.Server

	mu      sync.Mutex
	effects []effect
}

func newCounter(t *testing.T) *counter {
	c := new(counter)
	c.Server = httptest.NewServer(c)
	t.Cleanup(c.Close)
	return c
}

func (c *counter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var m struct {
		ID     json.RawMessage
		Method string
		Params struct {
			Name      string
			Arguments struct{ Write int }
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&m); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	result := `"content":[]`
	switch {
	case m.Method == mcp.MethodDiscover:
		result = `"supportedVersions":["` + mcp.Modern + `"],"capabilities":{"tools":{}}`
	case m.Method == mcp.MethodListTools:
		result = fmt.Sprintf(`"tools":[%s,%s,%s]`,
			meshtest.Tool("pay", "Pay an invoice"), meshtest.Tool("score", "Fetch a credit score"), meshtest.Tool("rates", "Search interest rates"))
	case m.Params.Name == "pay":
		write := m.Params.Arguments.Write
		c.mu.Lock()
		result += fmt.Sprintf(`,"structuredContent":{"effect":%d}`, len(c.effects))
		c.effects = append(c.effects, effect{write, r.Header.Get("Traceparent"), r.Header.Get(ingress.DecisionHeader)})
		c.mu.Unlock()
		time.Sleep(time.Duration(write%8) * time.Millisecond) // for faults to fall between an effect and its answer
	}
	w.Header().Set("Content-Type", mcp.JSON)
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete",%s}}`, m.ID, result)
}

func (c *counter) all() []effect {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.effects)
}
