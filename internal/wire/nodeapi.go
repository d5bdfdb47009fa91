package wire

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

// Empty is the body of a request or an answer that has nothing to say.
type Empty struct{}

// A Failure is the body of every answer that is not 200.
type Failure struct {
	Error *Refusal `json:"error"`
}
