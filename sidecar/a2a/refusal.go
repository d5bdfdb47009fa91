package a2a

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"strconv"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

// errorDomain is that of the ErrorInfo in an error of A2A's.
const errorDomain = "a2a-protocol.org"

// An errorType is one of the protocol's errors, as each form spells it.
type errorType struct {
	code       int    // in JSON-RPC
	httpStatus int    // in REST
	rpcStatus  string // of google.rpc.Status
	reason     string // of google.rpc.ErrorInfo
	name       string // by which Python's SDK knows it in 0.3's REST
}

var (
	parseError         = errorType{jsonrpc.CodeParse, http.StatusBadRequest, "INVALID_ARGUMENT", "INVALID_REQUEST", "InvalidRequestError"}
	invalidRequest     = errorType{jsonrpc.CodeInvalidRequest, http.StatusBadRequest, "INVALID_ARGUMENT", "INVALID_REQUEST", "InvalidRequestError"}
	methodNotFound     = errorType{jsonrpc.CodeNoMethod, http.StatusNotFound, "NOT_FOUND", "METHOD_NOT_FOUND", "MethodNotFoundError"}
	invalidParams      = errorType{jsonrpc.CodeInvalidParams, http.StatusBadRequest, "INVALID_ARGUMENT", "INVALID_PARAMS", "InvalidParamsError"}
	taskNotFound       = errorType{-32001, http.StatusNotFound, "NOT_FOUND", "TASK_NOT_FOUND", "TaskNotFoundError"}
	unsupportedPush    = errorType{-32003, http.StatusBadRequest, "FAILED_PRECONDITION", "PUSH_NOTIFICATION_NOT_SUPPORTED", "PushNotificationNotSupportedError"}
	unsupportedContent = errorType{-32005, http.StatusBadRequest, "INVALID_ARGUMENT", "CONTENT_TYPE_NOT_SUPPORTED", "ContentTypeNotSupportedError"}
	unsupportedVersion = errorType{-32009, http.StatusBadRequest, "FAILED_PRECONDITION", "VERSION_NOT_SUPPORTED", "VersionNotSupportedError"}
)

// typeOf is for a refusal that A2A has no error for. It borrows the nearest
// reason, since over REST Python's SDK drops the message of any other. It
// avoids 401, on which clients start a login.
func typeOf(reason wire.Reason) errorType {
	t := invalidRequest
	t.code = mcp.CodeRefused
	switch reason {
	case wire.Malformed, wire.InvalidArguments:
	case wire.NotFound:
		t.httpStatus, t.rpcStatus = http.StatusNotFound, "NOT_FOUND"
	case wire.TooLarge:
		t.httpStatus = http.StatusRequestEntityTooLarge
	case wire.RateLimited:
		t.httpStatus, t.rpcStatus = http.StatusTooManyRequests, "RESOURCE_EXHAUSTED"
	case wire.IdempotencyConflict, wire.OutcomeUnknown:
		t.httpStatus, t.rpcStatus = http.StatusConflict, "ABORTED"
	case wire.GatewayUnavailable, wire.UpstreamUnavailable, wire.StaleState:
		return errorType{t.code, http.StatusServiceUnavailable, "UNAVAILABLE", "INTERNAL_ERROR", "InternalError"}
	default:
		t.httpStatus, t.rpcStatus = http.StatusForbidden, "PERMISSION_DENIED"
	}
	return t
}

// A fault is a refusal for which A2A prescribes the error.
type fault struct {
	errorType
	refusal *wire.Refusal
	status  int // if HTTP itself prescribes one

	elsewhere bool // another instance may have what this one lacks
}

func (f *fault) Error() string { return f.refusal.Error() }
func (f *fault) Unwrap() error { return f.refusal }

func (t errorType) fault(format string, args ...any) *fault {
	return t.of(wire.Refuse(wire.Malformed, format, args...))
}

func (t errorType) of(refusal *wire.Refusal) *fault { return &fault{errorType: t, refusal: refusal} }

func noSuchMethod() error { return methodNotFound.fault("A2A has no such method or path") }

// NoSuchTask is the one answer for a task that does not exist and for another caller's.
func NoSuchTask() error {
	return &fault{errorType: taskNotFound, refusal: wire.Refuse(wire.NotFound, "the task was not found"), elsewhere: true}
}

// NoSuchContext is the answer for another caller's context.
func NoSuchContext() error { return noSuchContext(false) }

// NoContextHere is the same answer for a context that nobody has at this instance.
func NoContextHere() error { return noSuchContext(true) }

func noSuchContext(elsewhere bool) error {
	refusal := wire.Refuse(wire.NotFound, "that contextId cannot be used: leave it out to start a new context")
	return &fault{errorType: invalidParams, refusal: refusal, elsewhere: elsewhere}
}

// NoPush is the answer for a request that UsesPush where the policy does not allow it.
func NoPush() error {
	return unsupportedPush.of(wire.Refuse(wire.PolicyDenied, "the policy does not allow these push notifications, which would bypass the mesh; stream or poll the task instead"))
}

// Refuse returns the response that refuses r. Its message repeats the reason
// and the id, because some clients show nothing else.
func (r *Request) Refuse(err error) *hop.Response {
	f, prescribed := errors.AsType[*fault](err)
	if !prescribed {
		refusal := wire.AsRefusal(err, wire.UpstreamUnavailable, "the request could not be served; try again")
		f = typeOf(refusal.Reason).of(refusal)
	}
	resp := r.fail(f)
	if resp.Header.Set(ownHeader, "1"); !prescribed {
		resp.Header.Set(mcp.RefusalHeader, string(f.refusal.Reason))
	} else if f.elsewhere {
		resp.Header.Set(mcp.ElsewhereHeader, "maybe")
	}
	return resp
}

// RefusalEvent returns a refusal as the data of an event in r's stream.
func (r *Request) RefusalEvent(refusal *wire.Refusal) []byte {
	return r.errorOf(typeOf(refusal.Reason).of(refusal))
}

func (r *Request) fail(f *fault) *hop.Response {
	switch {
	case r.isTagged() && r.Operation.Streams(): // a2a-go's 0.3 client takes any other answer for an empty stream
		return hop.Reply(http.StatusOK, mcp.EventStream, appendEvent(nil, r.errorOf(f)))
	case r.Binding == JSONRPC:
		return hop.Reply(cmp.Or(f.status, http.StatusOK), mcp.JSON, r.errorOf(f))
	}
	return hop.Reply(cmp.Or(f.status, f.httpStatus), mcp.JSON, r.errorOf(f))
}

func (r *Request) errorOf(f *fault) []byte {
	message := f.refusal.Error() + " (id " + f.refusal.ID + ")"
	data := describe(f.refusal)
	if !r.isTagged() { // a2a-go reads the metadata of this domain only
		data = jsonrpc.Array(jsonrpc.Object{}.WithText("@type", "type.googleapis.com/google.rpc.ErrorInfo").
			WithText("reason", f.reason).WithText("domain", errorDomain).With("metadata", data).JSON())
	}
	if r.Binding == JSONRPC {
		return jsonrpc.Error(r.ID, f.code, message, data)
	}
	status := cmp.Or(f.status, f.httpStatus)
	body := jsonrpc.Object{}.With("error", jsonrpc.Object{}.With("code", []byte(strconv.Itoa(status))).
		WithText("status", f.rpcStatus).WithText("message", message).With("details", data).JSON())
	if r.Version == Legacy {
		body = body.WithText("type", f.name).WithText("message", message)
	}
	return body.JSON()
}

// describe uses strings alone, as ErrorInfo's metadata must.
func describe(refusal *wire.Refusal) []byte {
	data := jsonrpc.Object{}.WithText("id", refusal.ID).WithText("reason", string(refusal.Reason)).WithText("message", refusal.Message)
	if refusal.RetryAfter > 0 {
		data = data.WithText("retry_after", strconv.Itoa(refusal.RetryAfter))
	}
	if refusal.Final {
		data = data.WithText("final", "true")
	}
	return data.JSON()
}

// IsError reports whether resp holds an error of A2A's REST binding, and not a proxy's or a framework's. Its body stays to be read.
func IsError(resp *hop.Response) bool {
	body, _ := readWhole(resp) // what broke off does not parse
	root, _ := strictjson.Parse(body)
	for detail := range root.Get("error").Get("details").Elements() {
		if detail.Get("domain").Text() == errorDomain {
			return true
		}
	}
	return false
}

// ReadRefusal returns the refusal in a body that Refuse made, or nil.
func ReadRefusal(body []byte) *wire.Refusal {
	root, _ := strictjson.Parse(bytes.TrimPrefix(body, []byte(eventPrefix)))
	data := firstSet(root.Get("error"), "data", "details")
	for detail := range data.Elements() {
		data = detail.Get("metadata")
	}
	if data.Get("reason").Text() == "" || data.Get("id").Text() == "" {
		return nil
	}
	retryAfter, _ := strconv.Atoi(data.Get("retry_after").Text()) // 0 if there is none
	return &wire.Refusal{
		ID: data.Get("id").Text(), Reason: wire.Reason(data.Get("reason").Text()), Message: data.Get("message").Text(),
		RetryAfter: retryAfter, Final: data.Get("final").Text() == "true",
	}
}
