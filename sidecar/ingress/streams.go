package ingress

import (
	"crypto/hmac"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/sidecar/guard"
	"irca/sidecar/mcp"
)

// A streamSeal makes a stream belong to the node and the session that opened it.
// The event id that a caller sees is a MAC, the stream's origin, and the upstream's id.
type streamSeal []byte

func newStreamSeal(secret []byte) streamSeal { return mac(secret, "irca-stream-v1") }

func (s streamSeal) sealed(caller, session, text string) string {
	return sessionSeal(s).sealed(caller+" "+strconv.Quote(session), text)
}

// open returns the origin of the stream that req resumes, or nil, and restores the upstream's event id.
func (s streamSeal) open(req *hop.Request, caller string) (*guard.Origin, error) {
	given := req.Header.Get(mcp.LastEventHeader)
	if req.Header.Delete(mcp.LastEventHeader); given == "" || req.Method != http.MethodGet {
		return nil, nil
	}
	_, text, _ := strings.Cut(given, ".")
	if !hmac.Equal([]byte(given), []byte(s.sealed(caller, req.Header.Get(mcp.SessionHeader), text))) {
		return nil, mcp.StreamGone()
	}
	encoded, id, _ := strings.Cut(text, ".")
	req.Header.Set(mcp.LastEventHeader, id)
	origin := new(guard.Origin)
	return origin, json.UnmarshalRead(base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(encoded)), origin)
}

// editEvents seals the ids of a stream's events, and looks at its notifications.
func (in *Ingress) editEvents(resp *hop.Response, pass *guard.Pass, caller, session string) {
	editor := &mcp.EventEditor{
		ID: func(id string) string {
			origin, _ := json.Marshal(pass.Origin()) // its strings come from strict JSON
			return in.streams.sealed(caller, session, base64.RawURLEncoding.EncodeToString(origin)+"."+id)
		},
		Keep: func(notification jsonrpc.Frame) bool { return in.mayHear(pass, notification) },
	}
	editor.Edit(resp)
}

// mayHear holds back news of what the caller may not see. A legacy subscription
// outlives any one stream, and an update may be of another URI than was subscribed to.
func (in *Ingress) mayHear(pass *guard.Pass, notification jsonrpc.Frame) bool {
	param := func(name string) string {
		params, _ := strictjson.Parse(notification.At(notification.Body))
		return params.Get(name).Text()
	}
	switch method := notification.Method; {
	case mcp.ChangesCatalogue(method):
		in.Guard.Freshness.Announce()
	case method == "notifications/resources/updated":
		return pass.SeesResource(param("uri"))
	case method == "notifications/tasks/status", method == "notifications/tasks":
		return pass.HearsOfTask(param("taskId"), in.PerCaller)
	}
	return true
}
