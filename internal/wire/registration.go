package wire

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// Agent names the one capability of an A2A agent. No request selects a skill, so none is permitted alone.
	Agent = "agent"

	// A2A stands in an agent's registration for the versions of MCP.
	A2A = "a2a"
)

// IsAgent reports whether the instance speaks A2A, and not MCP.
func (t Target) IsAgent() bool { return slices.Contains(t.Versions, A2A) }

// A Registration is what one instance offers, and where.
type Registration struct {
	Address   string           `json:"address"`
	Boot      string           `json:"boot"`
	Channels  []string         `json:"channels,omitempty"` // narrows the node's grant
	Versions  []string         `json:"versions"`           // of MCP, as the upstream speaks them, or A2A alone
	Tools     []Tool           `json:"tools"`
	Prompts   []jsontext.Value `json:"prompts,omitempty"`  // the entries of prompts/list
	Resources bool             `json:"resources,omitzero"` // whether the server has any to offer
	Source    *Source          `json:"source,omitzero"`
	Signature []byte           `json:"signature,omitempty"` // of its provenance.Statement
}

// A Source is the package that a server came from, as its own manifest says. It grants nothing.
type Source struct {
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	Author  string `json:"author,omitempty"`
}

func (s Source) String() string {
	text := strings.TrimSpace(s.Name + " " + s.Version)
	if s.Author != "" {
		text += " by " + s.Author
	}
	return text
}

// A Tool is one entry of a server's tools/list.
type Tool struct {
	Definition jsontext.Value `json:"definition"`
	Mirrors    []Mirror       `json:"mirrors,omitempty"`
}

// A Mirror is an argument that MCP wants repeated in an Mcp-Param header.
type Mirror struct {
	Header string   `json:"header"`
	Path   []string `json:"path"`
}

// Registered answers a Registration.
type Registered struct {
	Held []string `json:"held"` // tools hidden until their definition is accepted
}

// A Deregistration takes an instance out of service.
type Deregistration struct {
	Leaving bool `json:"leaving,omitzero"` // the process is about to exit
}
