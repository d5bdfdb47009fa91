package upstream

import (
	"errors"
	"net/http"
	"strconv"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/sidecar/mcp"
)

// whole is the answer to a call whose first message is its response.
func whole(k *call, m jsonrpc.Frame) *hop.Response {
	status := http.StatusOK
	if m.IsError && k.child.isModern() { // which gives some errors a status
		switch code, _ := strconv.Atoi(string(m.At(m.Code))); code {
		case jsonrpc.CodeNoMethod:
			status = http.StatusNotFound
		case jsonrpc.CodeHeaderMismatch, jsonrpc.CodeMissingCapability, jsonrpc.CodeUnsupportedVersion:
			status = http.StatusBadRequest
		}
	}
	return mcp.Pieces(status, k.render(m))
}

func streamed(events *eventStream) *hop.Response {
	return &hop.Response{Status: http.StatusOK, Length: -1, Body: events, Header: hop.Header{
		{Name: "Content-Type", Value: "text/event-stream"},
		{Name: "Cache-Control", Value: "no-cache"},
		{Name: "X-Accel-Buffering", Value: "no"},
	}}
}

func accepted() *hop.Response { return hop.Reply(http.StatusAccepted, "", nil) }

func refusal(status int, id []byte, code int, text string) *hop.Response {
	return hop.Reply(status, "application/json", jsonrpc.Error(id, code, text, nil))
}

func needSession(id []byte) *hop.Response {
	return refusal(http.StatusBadRequest, id, jsonrpc.CodeInvalidRequest, "the request has no "+mcp.SessionHeader+" header: send initialize first")
}

// outcome returns resp unless there is an error, and answers those that are the client's.
func outcome(resp *hop.Response, id []byte, err error) (*hop.Response, error) {
	switch {
	case errors.Is(err, errNoSession):
		return refusal(http.StatusNotFound, id, jsonrpc.CodeInvalidRequest, err.Error()), nil
	case errors.Is(err, errDuplicateID):
		return refusal(http.StatusBadRequest, id, jsonrpc.CodeInvalidRequest, err.Error()), nil
	case err != nil:
		return nil, err
	}
	return resp, nil
}
