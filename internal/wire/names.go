// Package wire holds the vocabulary that the gateway, the sidecars and the
// command line share: names, refusals, denials and the bodies of the API.
package wire

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Limits on names, in bytes.
const (
	MaxNameLength     = 63
	MaxToolNameLength = 128
)

// CheckName reports whether name can name a node. Node names end up in SPIFFE
// IDs, URL paths and tool names, so they keep to what all three accept.
func CheckName(name string) error {
	valid := name != "" && len(name) <= MaxNameLength && isLowerOrDigit(name[0])
	for _, c := range []byte(name) {
		valid = valid && (isLowerOrDigit(c) || c == '-' || c == '_' || c == '.')
	}
	if !valid {
		return fmt.Errorf("%.80q is not a valid name: use 1 to %d lower-case letters, digits, '-', '_' or '.', starting with a letter or digit", name, MaxNameLength)
	}
	return nil
}

func isLowerOrDigit(c byte) bool { return 'a' <= c && c <= 'z' || '0' <= c && c <= '9' }

// CheckToolName reports whether name can be registered. MCP only recommends an
// alphabet, so anything visible passes.
func CheckToolName(name string) error {
	invisible := func(r rune) bool { return !unicode.IsPrint(r) }
	if name == "" || len(name) > MaxToolNameLength || !utf8.ValidString(name) || strings.ContainsFunc(name, invisible) {
		return fmt.Errorf("%.80q is not a valid tool name: use 1 to %d bytes of printable text", name, MaxToolNameLength)
	}
	return nil
}

// Fold returns the one spelling of a role or a tenant. It makes equal what
// differs only in case, in width, or in how an accent is encoded.
func Fold(name string) string { return strings.ToLower(norm.NFKC.String(name)) }

// Channel is Fold for a channel, whose '#' is optional.
func Channel(name string) string { return strings.TrimPrefix(strings.TrimSpace(Fold(name)), "#") }

// A Capability is something that a node offers, written node/name.
type Capability struct {
	Node string
	Name string
}

// ParseCapability parses node/name.
func ParseCapability(s string) (Capability, error) {
	node, name, _ := strings.Cut(s, "/")
	if CheckName(node) != nil || CheckToolName(name) != nil {
		return Capability{}, fmt.Errorf("%.200q is not a capability: write NODE/NAME, as find_tools returns it", s)
	}
	return Capability{Node: node, Name: name}, nil
}

func (c Capability) String() string { return c.Node + "/" + c.Name }

// SessionAction is the action of a DET that permits no call, and what else
// the node's ingress allows its holder: the handshake, lists, resources and its own tasks.
func SessionAction(node string) string { return "session:" + node }

// An Effect says what a call can change, and so how carefully it is run.
type Effect string

// The effects, from least to most guarded.
const (
	Read     Effect = "read"
	Write    Effect = "write"
	Critical Effect = "critical"
)

// A Binding says how many calls one DET serves.
type Binding string

// The bindings.
const (
	Exact  Binding = "exact"  // one call, with the arguments that were digested
	Scoped Binding = "scoped" // any number of reads until the DET expires
)

// NewID returns 128 random bits in hexadecimal.
func NewID() string {
	var id [16]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
}

// IsHex reports whether s is that many lower-case hexadecimal digits.
func IsHex(s string, digits int) bool {
	return len(s) == digits && strings.Trim(s, "0123456789abcdef") == ""
}
