package wire

import (
	"slices"
	"strings"

	"irca/internal/strictjson"
)

// A capability's name begins with one of these, unless it is a tool's.
const (
	PromptPrefix   = "prompt:"
	ResourcePrefix = "resource:"
	MethodPrefix   = "method:"
)

// Resources names the one capability that stands for all of a node's resources.
// A URI is an argument, so only the ingress sees it.
const Resources = ResourcePrefix + "*"

// Namespace returns the prefix of a capability's name, which is empty for a tool.
func Namespace(name string) string {
	switch prefix := name[:strings.IndexByte(name, ':')+1]; prefix {
	case PromptPrefix, ResourcePrefix, MethodPrefix:
		return prefix
	}
	return ""
}

// BareDefinition returns the definition of a capability that its server does not list: Resources, or a method.
func BareDefinition(name string) []byte {
	return slices.Concat([]byte(`{"name":`), strictjson.Quote(name), []byte("}"))
}

// CoreMethods lists the methods that have rules of their own, and that a policy therefore cannot name.
func CoreMethods() []string {
	return []string{
		"initialize", "server/discover", "ping", "logging/setLevel", "subscriptions/listen", "completion/complete", "irca/outcome",
		"tools/list", "tools/call", "prompts/list", "prompts/get",
		"resources/list", "resources/templates/list", "resources/read", "resources/subscribe", "resources/unsubscribe",
		"tasks/list", "tasks/get", "tasks/result", "tasks/update", "tasks/cancel",
		"notifications/initialized", "notifications/cancelled", "notifications/progress", "notifications/roots/list_changed", "notifications/tasks/status",
	}
}

// IsCoreMethod reports whether method is one of CoreMethods, in any case.
func IsCoreMethod(method string) bool {
	return slices.ContainsFunc(CoreMethods(), func(core string) bool { return strings.EqualFold(core, method) })
}
