package mcp

import (
	"crypto/sha256"
	"testing"
)

// Ledgers hold fingerprints, so these may never change.
func TestFingerprint(t *testing.T) {
	for call, want := range map[string]string{
		`"tools/call","params":{"name":"a","arguments":{"b":1.0,"arguments":{}},"_meta":{"arguments":1}}`: `{"arguments":{},"b":1}`,
		`"tools/call","params":{"name":"a","arguments":null}`:                                             `{}`,
		`"prompts/get","params":{"name":"a"}`:                                                             `{}`,
		`"x/y","params":{"name":"a","arguments":{"b":2},"_meta":{"c":3}}`:                                 `{"arguments":{"b":2},"name":"a"}`,
	} {
		m, err := Parse([]byte(`{"jsonrpc":"2.0","id":1,"method":` + call + `}`))
		if err != nil {
			t.Fatal(err)
		}
		alone := m.Fingerprint()
		if m.Canonical(); alone != sha256.Sum256([]byte(want)) || m.Fingerprint() != alone {
			t.Errorf("%s: the fingerprint is not that of %s", call, want)
		}
	}
}
