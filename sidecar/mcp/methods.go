package mcp

import (
	"net/http"

	"irca/internal/jsonrpc"
	"irca/internal/wire"
)

// Methods that the sidecar treats specially.
const (
	MethodInitialize    = "initialize"
	MethodDiscover      = "server/discover"
	MethodListen        = "subscriptions/listen"
	MethodListTools     = "tools/list"
	MethodCallTool      = "tools/call"
	MethodListPrompts   = "prompts/list"
	MethodGetPrompt     = "prompts/get"
	MethodListResources = "resources/list"
	MethodListTemplates = "resources/templates/list"
	MethodReadResource  = "resources/read"
	MethodSubscribe     = "resources/subscribe"
	MethodUnsubscribe   = "resources/unsubscribe"
	MethodComplete      = "completion/complete"
	MethodListTasks     = "tasks/list"
	MethodGetTask       = "tasks/get"
	MethodTaskResult    = "tasks/result"
	MethodUpdateTask    = "tasks/update"
	MethodCancelTask    = "tasks/cancel"
	MethodCancelled     = "notifications/cancelled"

	// MethodOutcome asks an ingress what became of an idempotency key. It never reaches a server.
	MethodOutcome = "irca/outcome"
)

// A Class says how a message is governed.
type Class int

// The classes.
const (
	Unknown  Class = iota // a call if the policy names it, and else denied, since it may have effects
	Call                  // needs a DET for one capability
	Plumbing              // needs a DET for a session, and goes to the server
	List                  // needs the same, and shows only what the caller may see
	Access                // needs the same, and the right to each thing that it names
)

// Class returns the message's class.
func (m *Message) Class() Class {
	switch m.Method {
	case MethodSubscribe, MethodUnsubscribe, MethodTaskResult, MethodListTasks:
		if m.Version != "" { // the modern era has dropped them
			return Unknown
		}
	}
	switch m.Method {
	case MethodCallTool, MethodGetPrompt, MethodOutcome:
		return Call
	case "", MethodInitialize, MethodDiscover, "ping", "logging/setLevel",
		"notifications/initialized", MethodCancelled, "notifications/progress", "notifications/roots/list_changed", "notifications/tasks/status":
		return Plumbing
	case MethodReadResource, MethodSubscribe, MethodUnsubscribe, MethodComplete, MethodListen,
		MethodGetTask, MethodTaskResult, MethodUpdateTask, MethodCancelTask:
		return Access
	}
	if ListMember(m.Method) != "" {
		return List
	}
	return Unknown
}

// IsCall reports whether the message needs a DET for its Capability.
func (m *Message) IsCall() bool {
	class := m.Class()
	return class == Call || class == Unknown
}

// Capability returns the name, within its node, of what a call calls.
func (m *Message) Capability() string {
	switch m.Method {
	case MethodCallTool, MethodOutcome:
		return m.Name
	case MethodGetPrompt:
		return wire.PromptPrefix + m.Name
	}
	return wire.MethodPrefix + m.Method
}

// nameKey returns the parameter that says what a method is about, and that Mcp-Name mirrors.
func (m *Message) nameKey() string {
	switch m.Method {
	case MethodCallTool, MethodGetPrompt, MethodOutcome:
		return "name"
	case MethodReadResource, MethodSubscribe, MethodUnsubscribe:
		return "uri"
	case MethodGetTask, MethodTaskResult, MethodUpdateTask, MethodCancelTask:
		return "taskId"
	}
	if m.Class() == Unknown { // extensions mirror the same ones
		for _, key := range []string{"name", "uri", "taskId"} {
			if m.Params.Get(key).Exists() {
				return key
			}
		}
	}
	return ""
}

// ListMember returns the member in which a list method's result has its entries.
func ListMember(method string) string {
	switch method {
	case MethodListTools:
		return "tools"
	case MethodListPrompts:
		return "prompts"
	case MethodListResources:
		return "resources"
	case MethodListTemplates:
		return "resourceTemplates"
	case MethodListTasks:
		return "tasks"
	}
	return ""
}

func (c Class) problem(m *Message) string {
	switch {
	case c == Unknown || c == Plumbing:
	case m.ID == nil:
		return m.Method + " needs an id"
	case m.Name == "" && m.nameKey() != "":
		return m.Method + " needs params." + m.nameKey()
	case c == Call && !isObjectOrNothing(m.Arguments()):
		return "arguments must be an object"
	}
	return ""
}

// Ungoverned returns the refusal for a message that no policy could let through, or else nil.
func (m *Message) Ungoverned() error {
	switch {
	case m.Method == MethodCallTool && wire.Namespace(m.Name) != "":
		return wire.Absent(m.Name, "a tool's name cannot begin with a reserved prefix")
	case m.Class() == Unknown && (wire.IsCoreMethod(m.Method) || wire.CheckToolName(m.Capability()) != nil):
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
