package mcp

import (
	"crypto/sha256"

	"irca/identity/det"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
)

// Canonical returns the bytes that a DET's digest covers. It keeps a part of
// them for Fingerprint, so neither is safe for concurrent use.
func (m *Message) Canonical() (canonical []byte) {
	canonical, m.canonicalArguments = det.CanonicalParts(m.Method, m.Params)
	return canonical
}

// Fingerprint is equal for a call and its repeat. It leaves _meta out, because
// clients put something new there at each retry.
func (m *Message) Fingerprint() [sha256.Size]byte {
	arguments, canonical := m.Arguments(), m.canonicalArguments
	if m.canonicalArguments = nil; m.Class() == Unknown {
		var params jsonrpc.Object
		for name, value := range m.Params.Members() {
			if name != "_meta" {
				params = params.With(name, value.Raw())
			}
		}
		arguments, _ = strictjson.Parse(params.JSON()) // made of values that have been parsed
		canonical = nil
	}
	switch {
	case arguments.Kind() != strictjson.Object:
		canonical = []byte("{}")
	case canonical == nil:
		canonical = arguments.AppendCanonical(make([]byte, 0, len(arguments.Raw())))
	}
	return sha256.Sum256(canonical)
}
