// Package a2a is what the sidecar knows of the Agent2Agent protocol, in its
// versions 1.0 and 0.3 and its JSON-RPC and REST bindings: which operations
// exist, what a request names, what an answer reveals, and what a card says.
package a2a

import (
	"net/http"
	"slices"
	"strings"
)

// The versions and the bindings, as cards spell them.
const (
	Modern = "1.0"
	Legacy = "0.3"

	JSONRPC = "JSONRPC"
	REST    = "HTTP+JSON"
)

// A Form is one of the four ways to write a request.
type Form struct{ Version, Binding string }

// isTagged reports whether objects say their "kind". The other forms are ProtoJSON.
func (f Form) isTagged() bool { return f == Form{Legacy, JSONRPC} }

func (f Form) partsKey() string {
	if f == (Form{Legacy, REST}) {
		return "content"
	}
	return "parts"
}

// knownVersion returns Modern, Legacy or "". A patch number makes no difference.
func knownVersion(text string) string {
	for _, version := range []string{Modern, Legacy} {
		if text == version || strings.HasPrefix(text, version+".") {
			return version
		}
	}
	return ""
}

// An Operation has the name of its method in 1.0.
type Operation string

// The operations.
const (
	Send            Operation = "SendMessage"
	SendStreaming   Operation = "SendStreamingMessage"
	GetTask         Operation = "GetTask"
	ListTasks       Operation = "ListTasks"
	CancelTask      Operation = "CancelTask"
	Subscribe       Operation = "SubscribeToTask"
	CreatePush      Operation = "CreateTaskPushNotificationConfig"
	GetPush         Operation = "GetTaskPushNotificationConfig"
	ListPush        Operation = "ListTaskPushNotificationConfigs"
	DeletePush      Operation = "DeleteTaskPushNotificationConfig"
	GetExtendedCard Operation = "GetExtendedAgentCard"

	// GetCard is a GET of CardPath, which belongs to no version.
	GetCard Operation = "GetAgentCard"
)

// IsSend reports whether the operation gives the agent a message.
func (o Operation) IsSend() bool { return o == Send || o == SendStreaming }

// IsCall reports whether the operation brings the agent something of the caller's, and so needs a DET of its own.
func (o Operation) IsCall() bool { return o.IsSend() || o == CreatePush }

// HasEffect reports whether the operation may change anything. The others only read.
func (o Operation) HasEffect() bool {
	return o.IsSend() || o == CancelTask || o == CreatePush || o == DeletePush
}

// Streams reports whether the operation is answered with server-sent events.
func (o Operation) Streams() bool { return o == SendStreaming || o == Subscribe }

func (o Operation) isAboutPush() bool {
	return o == CreatePush || o == GetPush || o == ListPush || o == DeletePush
}

// A route is how each form spells an operation. An empty spelling means that the form lacks it.
type route struct {
	operation              Operation
	legacyMethod           string
	httpMethod             string
	modernPath, legacyPath string // the first * is a task's id
}

var routes = []route{
	{Send, "message/send", http.MethodPost, "message:send", "v1/message:send"},
	{SendStreaming, "message/stream", http.MethodPost, "message:stream", "v1/message:stream"},
	{CancelTask, "tasks/cancel", http.MethodPost, "tasks/*:cancel", "v1/tasks/*:cancel"},
	// The specification's text says POST, and its proto file says GET.
	{Subscribe, "tasks/resubscribe", http.MethodPost, "tasks/*:subscribe", "v1/tasks/*:subscribe"},
	{Subscribe, "", http.MethodGet, "tasks/*:subscribe", "v1/tasks/*:subscribe"},
	{GetTask, "tasks/get", http.MethodGet, "tasks/*", "v1/tasks/*"},
	{ListTasks, "", http.MethodGet, "tasks", ""},
	{CreatePush, "tasks/pushNotificationConfig/set", http.MethodPost, "tasks/*/pushNotificationConfigs", "v1/tasks/*/pushNotificationConfigs"},
	{ListPush, "tasks/pushNotificationConfig/list", http.MethodGet, "tasks/*/pushNotificationConfigs", "v1/tasks/*/pushNotificationConfigs"},
	{GetPush, "tasks/pushNotificationConfig/get", http.MethodGet, "tasks/*/pushNotificationConfigs/*", "v1/tasks/*/pushNotificationConfigs/*"},
	{DeletePush, "tasks/pushNotificationConfig/delete", http.MethodDelete, "tasks/*/pushNotificationConfigs/*", "v1/tasks/*/pushNotificationConfigs/*"},
	{GetExtendedCard, "agent/getAuthenticatedExtendedCard", http.MethodGet, "extendedAgentCard", "v1/card"},
}

func routeOf(o Operation) route {
	return routes[slices.IndexFunc(routes, func(r route) bool { return r.operation == o })]
}

func (r route) method(version string) string {
	if version == Legacy {
		return r.legacyMethod
	}
	return string(r.operation)
}

func (r route) path(version string) string {
	if version == Legacy {
		return r.legacyPath
	}
	return r.modernPath
}

// match returns the ids in a path's decoded segments, if they fit the route.
func (r route) match(version string, segments []string) (ids []string, ok bool) {
	pattern := strings.Split(r.path(version), "/")
	if len(pattern) != len(segments) {
		return nil, false
	}
	for i, segment := range segments {
		verb, isID := strings.CutPrefix(pattern[i], "*")
		id, hasVerb := strings.CutSuffix(segment, verb)
		switch {
		case !isID && segment == pattern[i]:
		case isID && hasVerb && !strings.HasSuffix(id, ":cancel") && !strings.HasSuffix(id, ":subscribe"):
			ids = append(ids, id)
		default:
			return nil, false
		}
	}
	return ids, true
}
