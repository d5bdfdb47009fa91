package ingress

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/sidecar/guard"
	"irca/sidecar/mcp"
)

func TestAListHasItsOwnIDAndFiltersNotifications(t *testing.T) {
	m, _ := mcp.Parse([]byte(`{"jsonrpc":"2.0","id":5,"method":"tools/list"}`))
	list := &liveList{message: m}
	list.mayHear = func(_ *guard.Pass, notification jsonrpc.Frame) bool { return notification.Method == "shown" }
	list.send = func(body []byte) (*hop.Response, error) {
		sent, _ := mcp.Parse(body)
		if string(sent.ID) == "5" {
			t.Error("the server got the caller's id")
		}
		const events = "data: {\"jsonrpc\":\"2.0\",\"method\":\"hidden\"}\n\ndata: {\"jsonrpc\":\"2.0\",\"method\":\"shown\"}\n\n" +
			"data: {\"jsonrpc\":\"2.0\",\"id\":%s,\"error\":{\"code\":1}}\n\n"
		return hop.Reply(http.StatusOK, mcp.EventStream, fmt.Appendf(nil, events, sent.ID)), nil
	}
	resp, err := list.start()
	if err != nil {
		t.Fatal(err)
	}
	body, _ := hop.ReadAll(resp, 1<<10)
	if got := string(body); strings.Contains(got, "hidden") || !strings.Contains(got, "shown") || !strings.Contains(got, `"id":5,`) {
		t.Errorf("the caller got %q", got)
	}
}
