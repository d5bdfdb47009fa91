// Package provenance is the statement by which an instance vouches for its catalogue.
//
// A catalogue's entries are the digest of each tool's definition, "prompt:" and
// the digest of each prompt's, and "resources" if the server has any. Its digest
// is the SHA-256 of the sorted entries, each followed by a newline. An instance
// signs these lines, of which the last has no newline, with its Ed25519 key:
//
//	irca-catalogue-v1
//	NODE
//	INSTANCE
//	sha256:HEX
//	BOOT
package provenance

import (
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"irca/identity/det"
	"irca/internal/strictjson"
	"irca/internal/wire"
)

// A Statement says that one run of an instance offers these definitions and no others.
type Statement struct {
	Node, Instance, Boot string
	Entries              []string // sorted
}

// Of returns the statement that a registration makes.
func Of(node, instance string, r wire.Registration) (Statement, error) {
	s := Statement{Node: node, Instance: instance, Boot: r.Boot}
	add := func(prefix string, text []byte) error {
		definition, err := strictjson.Parse(text)
		if err == nil {
			s.Entries = append(s.Entries, prefix+det.DefinitionDigest(definition))
		}
		return err
	}
	for i, tool := range r.Tools {
		if err := add("", tool.Definition); err != nil {
			return s, fmt.Errorf("tool %d: %w", i+1, err)
		}
	}
	for i, prompt := range r.Prompts {
		if err := add(wire.PromptPrefix, prompt); err != nil {
			return s, fmt.Errorf("prompt %d: %w", i+1, err)
		}
	}
	if r.Resources {
		s.Entries = append(s.Entries, "resources")
	}
	slices.Sort(s.Entries)
	return s, nil
}

// Digest returns the digest of the catalogue.
func (s Statement) Digest() string {
	hash := sha256.New()
	for _, entry := range s.Entries {
		fmt.Fprintln(hash, entry)
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil))
}

// text ends with the boot, the one field that may hold a newline.
func (s Statement) text() []byte {
	return []byte(strings.Join([]string{"irca-catalogue-v1", s.Node, s.Instance, s.Digest(), s.Boot}, "\n"))
}

// Sign returns the statement's signature.
func (s Statement) Sign(key ed25519.PrivateKey) []byte { return ed25519.Sign(key, s.text()) }

// SignedBy reports whether signature is key's, and of this statement.
func (s Statement) SignedBy(key ed25519.PublicKey, signature []byte) bool {
	return ed25519.Verify(key, s.text(), signature)
}
