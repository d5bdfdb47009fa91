package evidence

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"irca/identity"
	"irca/identity/provenance"
	"irca/internal/audit"
	"irca/internal/wire"
)

// A Signer is a run of an instance that is on record as having signed a catalogue.
type Signer struct {
	Time      time.Time `json:"time"`
	Node      string    `json:"node"`
	Instance  string    `json:"instance"`
	Boot      string    `json:"boot"`
	Catalogue string    `json:"catalogue"` // its digest
	Key       string    `json:"key"`       // in hexadecimal
	Valid     bool      `json:"valid"`     // the key is the instance's, and has signed what is listed
}

// Signers returns who signed a catalogue that has the definition with this digest, and verifies each signature.
func (logs Logs) Signers(digest string) (signers []Signer, err error) {
	listed := map[[3]string][]string{} // by node, instance and catalogue, until its signature comes
	for e, err := range logs.Entries(audit.Filter{Events: []audit.Event{audit.Listed, audit.Signed}}) {
		if err != nil {
			return nil, err
		}
		of := [3]string{e.Caller, e.Instance, e.SchemaDigest}
		switch entries := listed[of]; {
		case e.Log != audit.GatewayName: // a sidecar can write anything to its own
		case e.Event == audit.Listed:
			listed[of] = append(entries, strings.Fields(e.Detail)...)
		default:
			if delete(listed, of); slices.Contains(entries, digest) || slices.Contains(entries, wire.PromptPrefix+digest) {
				signers = append(signers, verifySigner(e, entries))
			}
		}
	}
	return signers, nil
}

func verifySigner(signed Entry, entries []string) Signer {
	key, rest, _ := strings.Cut(signed.Detail, " ")
	signature, boot, _ := strings.Cut(rest, " ")
	decode := func(text string) []byte {
		decoded, _ := base64.StdEncoding.DecodeString(text) // what is damaged does not verify
		return decoded
	}
	public := decode(key)
	s := Signer{Time: signed.Time, Node: signed.Caller, Instance: signed.Instance, Boot: boot, Catalogue: signed.SchemaDigest, Key: hex.EncodeToString(public)}
	slices.Sort(entries) // a registration that was cut short and sent again lists some twice
	statement := provenance.Statement{Node: s.Node, Instance: s.Instance, Boot: boot, Entries: slices.Compact(entries)}
	s.Valid = len(public) == ed25519.PublicKeySize && identity.InstanceID(public) == s.Instance &&
		statement.Digest() == s.Catalogue && statement.SignedBy(public, decode(signature))
	return s
}
