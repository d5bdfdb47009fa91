package guard

import (
	"crypto/sha256"

	"irca/internal/strictjson"
	"irca/xds"
)

// A message is what the checks need to know of a request, whatever its protocol.
type message interface {
	// method names it in records.
	method() string
	// capability is what it calls within the node, or "" if it travels under a session's DET.
	capability() string
	// ungoverned refuses what no policy could let through, under a DET for a session or for a call.
	ungoverned(isSession bool) error
	// canonical is what a DET's digest covers.
	canonical() []byte
	// findNeeds fills in what p must reach besides its call.
	findNeeds(p *Pass) error
	// hidden is the answer for a need that is out of reach: the one that its absence would get.
	hidden(need string, cause error) error
	// vet makes the protocol's own checks of a permitted request, and has p judge its arguments.
	vet(s *xds.State, p *Pass) error
	// fingerprint is equal for a call and its repeat.
	fingerprint() [sha256.Size]byte
	// round returns what a round after the first adds to the call.
	round() (responses, state strictjson.Value, later bool)
	// changesTask reports whether it is a write under a session's DET, and so has no ledger entry.
	changesTask() bool
	// isEndless reports whether its answer may be a stream that never ends by itself.
	isEndless() bool
}
