package wire

import "github.com/go-json-experiment/json/jsontext"

// A DiscoverRequest asks which capabilities fit an intent.
type DiscoverRequest struct {
	Intent   string   `json:"intent"`
	Limit    int      `json:"limit,omitzero"`
	Channels []string `json:"channels,omitempty"`
	Without  []string `json:"without,omitempty"` // nodes to leave out, at most MaxWithout
}

// MaxWithout is twice the length of the longest chain.
const MaxWithout = 16

// A Discovery answers a DiscoverRequest, best match first.
type Discovery struct {
	Verdict string  `json:"verdict"`
	Matches []Match `json:"matches"`
	Notice  string  `json:"notice,omitempty"` // why the search was weaker than it should be
}

// A Match is a capability that may fit an intent.
type Match struct {
	Capability  string         `json:"capability"`
	Description string         `json:"description"`
	InputSchema jsontext.Value `json:"input_schema"`
	Confidence  float64        `json:"confidence"`
	Score       float64        `json:"score"`
	Publisher   string         `json:"publisher,omitempty"`
	Trust       string         `json:"trust,omitempty"` // absent for the lowest tier
}

// SearchStatus tells an operator how capabilities are found.
type SearchStatus struct {
	Embedder   string  `json:"embedder"`
	Model      string  `json:"model,omitempty"`   // empty until one has loaded
	Problem    string  `json:"problem,omitempty"` // why search is lexical, though it should not be
	Calibrated bool    `json:"calibrated"`        // confidences were fitted for this model
	Pending    int     `json:"pending"`           // texts that wait for their vectors
	Alike      []Alike `json:"alike,omitempty"`
}

// Alike are two capabilities that a search cannot tell apart.
type Alike struct {
	Capabilities [2]string `json:"capabilities"`
	Similarity   float64   `json:"similarity"`
}

// A CatalogueRequest asks for everything that the caller may see.
type CatalogueRequest struct {
	Channels []string `json:"channels,omitempty"`
	Known    string   `json:"known,omitempty"` // the Version that the caller has
}

// A Catalogue answers a CatalogueRequest, sorted by node and name.
type Catalogue struct {
	Capabilities []Listing `json:"capabilities"`      // empty if the version is the known one
	Version      string    `json:"version,omitempty"` // a digest of what the caller may see, and of nothing else
}

// A Listing is a capability with its accepted definition.
type Listing struct {
	Capability string         `json:"capability"`
	Definition jsontext.Value `json:"definition"`
}
