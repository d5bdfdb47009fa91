package mcp

import (
	"net/http"

	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
)

// Methods that the sidecar treats specially.
const (
	MethodInitialize = "initialize"
	MethodDiscover   = "server/discover"
	MethodListen     = "subscriptions/listen"
	MethodListTools  = "tools/list"
	MethodCallTool   = "tools/call"
	MethodCancelled  = "notifications/cancelled"

	// MethodOutcome asks an ingress what became of an idempotency key. It never reaches a server.
	MethodOutcome = "irca/outcome"
)

// A Class says how a message is governed.
type Class int

// The classes.
const (
	Unknown  Class = iota // denied, since an extension's method may have effects
	Call                  // needs a DET for one capability
	Plumbing              // needs a DET for a session, and goes to the server
	List                  // needs the same, and is answered by the ingress
	Unserved              // reads a prompt or a resource, of which none is visible
)

// Class returns the message's class.
func (m *Message) Class() Class {
	switch m.Method {
	case MethodCallTool, MethodOutcome:
		return Call
	case "", MethodInitialize, MethodDiscover, "ping", "logging/setLevel",
		"notifications/initialized", MethodCancelled, "notifications/progress", "notifications/roots/list_changed":
		return Plumbing
	case MethodListen:
		if watchesOnlyLists(m.Params.Get("notifications")) {
			return Plumbing
		}
		return Unserved
	case "prompts/get", "resources/read", "resources/subscribe", "resources/unsubscribe", "completion/complete":
		return Unserved
	}
	if ListMember(m.Method) != "" {
		return List
	}
	return Unknown
}

func watchesOnlyLists(filter strictjson.Value) bool {
	for name, value := range filter.Members() {
		switch name {
		case "toolsListChanged", "promptsListChanged", "resourcesListChanged":
		default:
			if key := jsonrpc.Key(value.Raw()); key != "[]" && key != "null" {
				return false
			}
		}
	}
	return true
}

// ListMember returns the member in which a list method's result has its entries.
func ListMember(method string) string {
	switch method {
	case MethodListTools:
		return "tools"
	case "prompts/list":
		return "prompts"
	case "resources/list":
		return "resources"
	case "resources/templates/list":
		return "resourceTemplates"
	}
	return ""
}

func (c Class) problem(m *Message) string {
	switch {
	case (c == Call || c == List) && m.ID == nil:
		return m.Method + " needs an id"
	case c == Call && m.Name == "":
		return m.Method + " needs params.name"
	case c == Call && !isObjectOrNothing(m.Arguments()):
		return "arguments must be an object"
	}
	return ""
}

// Ungoverned returns the refusal for a message of a class that is never let through, or else nil.
func (m *Message) Ungoverned() error {
	switch m.Class() {
	case Unserved:
		return wire.Refuse(wire.NotFound, "that was not found: the mesh serves tools, and no prompts or resources")
	case Unknown:
		return m.NoSuchMethod()
	}
	return nil
}

// NoSuchMethod is the fault for a method that is not served.
func (m *Message) NoSuchMethod() *Fault {
	f := &Fault{Status: http.StatusOK, Code: jsonrpc.CodeNoMethod}
	f.Refusal = wire.Refuse(wire.PolicyDenied, "method %.100q is not served through the mesh", m.Method).Because("an unknown method")
	if m.Version != "" {
		f.Status = http.StatusNotFound
	} else if m.ID == nil {
		f.Status = http.StatusBadRequest
	}
	return f
}
