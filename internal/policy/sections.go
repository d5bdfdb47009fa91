package policy

import (
	"fmt"
	"slices"
	"strings"

	"irca/internal/wire"
)

// The keys of each kind of mapping. A test holds the JSON Schema to them.
var (
	fileKeys     = []string{"version", "trust_domain", "nodes", "channels", "operators"}
	nodeKeys     = []string{"channels", "roles", "tenant", "service_accounts", "spiffe_ids", "updates", "digests", "publisher", "trust", "min_trust", keyInspect, "record_only", "tools", "prompts", "resources", "methods", keyAgent}
	promptKeys   = []string{"effect", "binding", "channels", "roles", keyWhen, "message", keyApproval, "disclose", keyRate, keyInspect, "record_only"}
	toolKeys     = slices.Concat(promptKeys, []string{"examples"})
	agentKeys    = slices.Concat(toolKeys, []string{keyPush, keyReceives, keyContexts})
	receivesKeys = []string{"parts", "media_types", "max_bytes"}
	resourceKeys = []string{"channels", "roles"}
	methodKeys   = []string{"effect", "channels", "roles"}
	channelKeys  = []string{"min_trust"}
	operatorKeys = []string{"rights", "actors", "nodes"}
	inspectKeys  = []string{"url", "send", "timeout"}
)

// A section is a key of a node under which one kind of capability has its entries.
type section struct {
	noun, namespace string
	spell           spelling // of an entry's key
	keys            []string // that an entry may have
}

func sectionOf(key string) section {
	switch key {
	case keyAgent:
		return section{"agent", "", toolGlob, agentKeys}
	case "prompts":
		return section{"prompt", wire.PromptPrefix, promptGlob, promptKeys}
	case "resources":
		return section{"resource", wire.ResourcePrefix, uriGlob, resourceKeys}
	case "methods":
		return section{"method", wire.MethodPrefix, methodName, methodKeys}
	}
	return section{"tool", "", toolGlob, toolKeys}
}

func toolGlob(glob string) (string, error) {
	if prefix := wire.Namespace(glob); prefix != "" {
		return "", fmt.Errorf("%.80q cannot be a tool; write it under %ss, without %q", glob, strings.TrimSuffix(prefix, ":"), prefix)
	}
	return glob, wire.CheckToolName(glob)
}

func promptGlob(glob string) (string, error) { return glob, wire.CheckToolName(glob) }

func methodName(name string) (string, error) {
	switch {
	case name == "" || strings.ContainsAny(name, wildcards):
		return "", fmt.Errorf("%.80q is not one method; write each name out", name)
	case wire.IsCoreMethod(name):
		return "", fmt.Errorf("%q has rules of its own, which this entry would not change; remove it", name)
	}
	return name, wire.CheckToolName(wire.MethodPrefix + name)
}
