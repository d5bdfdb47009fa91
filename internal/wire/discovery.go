package wire

import "github.com/go-json-experiment/json/jsontext"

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
