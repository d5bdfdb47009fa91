package wire

import (
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// The gateway's routes for nodes. All but the first two need a node's certificate.
const (
	PathChallenge  = "/register/init"
	PathEnrol      = "/register/verify"
	PathRegister   = "/register"
	PathDeregister = "/register/disconnect"
	PathDiscover   = "/discover"
	PathCatalogue  = "/catalogue"
	PathAuthorize  = "/authorize"
	PathKeys       = "/keys"
)

// Limits of the node API.
const (
	MaxTools          = 20_000   // in one registration, prompts included
	MaxDefinition     = 1 << 20  // bytes of one tool's definition
	MaxRegistration   = 64 << 20 // bytes
	MaxIntent         = 8 << 10  // bytes
	MaxMatches        = 50
	DefaultMatches    = 5
	MaxIdempotencyKey = 256 // bytes
	MaxPurpose        = 512 // bytes
	MaxSourceField    = 256 // bytes
)

// A ChallengeRequest starts an enrolment or a renewal.
type ChallengeRequest struct {
	Node      string `json:"node"`
	PublicKey []byte `json:"public_key"` // the instance's Ed25519 key
}

// A Challenge is what the instance has to sign.
type Challenge struct {
	Challenge string `json:"challenge"`
}

// An EnrolRequest answers a Challenge.
type EnrolRequest struct {
	ChallengeRequest
	Challenge string `json:"challenge"`
	CSR       []byte `json:"csr"` // DER
	Signature []byte `json:"signature"`
	JoinToken string `json:"join_token,omitempty"` // needed the first time only
}

// An Enrolment holds a new SVID.
type Enrolment struct {
	Instance string `json:"instance"`
	Chain    string `json:"chain"` // PEM: the SVID, then its issuer
}

// A Registration is what one instance offers, and where.
type Registration struct {
	Address   string           `json:"address"`
	Boot      string           `json:"boot"`
	Channels  []string         `json:"channels,omitempty"` // narrows the node's grant
	Versions  []string         `json:"versions"`           // of MCP, as the upstream speaks them
	Tools     []Tool           `json:"tools"`
	Prompts   []jsontext.Value `json:"prompts,omitempty"`  // the entries of prompts/list
	Resources bool             `json:"resources,omitzero"` // whether the server has any to offer
	Source    *Source          `json:"source,omitzero"`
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

// A DiscoverRequest asks which capabilities fit an intent.
type DiscoverRequest struct {
	Intent   string   `json:"intent"`
	Limit    int      `json:"limit,omitzero"`
	Channels []string `json:"channels,omitempty"`
}

// A Discovery answers a DiscoverRequest, best match first.
type Discovery struct {
	Verdict string  `json:"verdict"`
	Matches []Match `json:"matches"`
}

// A Match is a capability that may fit an intent.
type Match struct {
	Capability  string         `json:"capability"`
	Description string         `json:"description"`
	InputSchema jsontext.Value `json:"input_schema"`
	Confidence  float64        `json:"confidence"`
	Score       float64        `json:"score"`
}

// A CatalogueRequest asks for everything that the caller may see.
type CatalogueRequest struct {
	Channels []string `json:"channels,omitempty"`
}

// A Catalogue answers a CatalogueRequest, sorted by node and name.
type Catalogue struct {
	Capabilities []Listing `json:"capabilities"`
}

// A Listing is a capability with its accepted definition.
type Listing struct {
	Capability string         `json:"capability"`
	Definition jsontext.Value `json:"definition"`
}

// An AuthorizeRequest asks for a DET: for a call if it names a capability, or
// for a session if it names a node.
type AuthorizeRequest struct {
	Capability   string   `json:"capability,omitempty"`
	Node         string   `json:"node,omitempty"`
	ParamsDigest string   `json:"params_digest,omitempty"`
	Channels     []string `json:"channels,omitempty"`
	Purpose      string   `json:"purpose,omitempty"`
	TraceID      string   `json:"trace_id,omitempty"`

	// Instance insists on one instance; Avoid lists those that just failed.
	Instance string   `json:"instance,omitempty"`
	Avoid    []string `json:"avoid,omitempty"`

	// IdempotencyKey is the caller's own key, whose instance the gateway remembers.
	IdempotencyKey string `json:"idempotency_key,omitempty"`
	// Unused names an earlier decision for that key which certainly had no
	// effect, so that the key may move to another instance.
	Unused string `json:"unused,omitempty"`
	// Lookup asks for a DET to learn what became of the key, which places nothing.
	Lookup bool `json:"lookup,omitzero"`

	// Retry repeats a write that had no key of the caller's.
	Retry *Retry `json:"retry,omitempty"`
}

// A Retry ties a new DET to an earlier one whose call may have run.
type Retry struct {
	DecisionID string `json:"decision_id"`
	Boot       string `json:"boot"`
}

// An Authorization is a DET and the way to its audience.
type Authorization struct {
	DET        string    `json:"det"`
	DecisionID string    `json:"decision_id"`
	ExpiresAt  time.Time `json:"expires_at"`
	Effect     Effect    `json:"effect"`
	Binding    Binding   `json:"binding"`
	Target     Target    `json:"target"`
	Mirrors    []Mirror  `json:"mirrors,omitempty"`

	// Replicas counts the healthy instances that could have been chosen.
	Replicas int `json:"replicas"`
	// Instances counts those that could hold a task of the caller's, healthy or not.
	Instances int `json:"instances"`
}

// RunOn is how long a write with its caller's own key may outlast that caller's connection.
const RunOn = 5 * time.Minute

// A Target is one instance of a node.
type Target struct {
	Node     string   `json:"node"`
	Instance string   `json:"instance"`
	Address  string   `json:"address"`
	Boot     string   `json:"boot"`
	Versions []string `json:"versions"`
}

// A KeySet lists the keys that verify DETs.
type KeySet struct {
	Keys []PublicKey `json:"keys"`
}

// A PublicKey is one verification key, in PASERK form.
type PublicKey struct {
	ID  string `json:"kid"`
	Key string `json:"key"`
}

// Empty is the body of a request or an answer that has nothing to say.
type Empty struct{}

// A Failure is the body of every answer that is not 200.
type Failure struct {
	Error *Refusal `json:"error"`
}
