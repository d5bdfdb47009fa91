package policy

import (
	"fmt"
	"strings"

	"irca/internal/wire"
)

// A section is a key of a node under which one kind of capability has its entries.
type section struct {
	noun, namespace string
	spell           spelling // of an entry's key
	keys            []string // that an entry may have
}

func sectionOf(key string) section {
	switch key {
	case "prompts":
		return section{"prompt", wire.PromptPrefix, promptGlob, []string{"effect", "binding", "channels", "roles"}}
	case "resources":
		return section{"resource", wire.ResourcePrefix, uriGlob, []string{"channels", "roles"}}
	case "methods":
		return section{"method", wire.MethodPrefix, methodName, []string{"effect", "channels", "roles"}}
	}
	return section{"tool", "", toolGlob, []string{"effect", "binding", "channels", "roles", "examples"}}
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
