package mint

import (
	"slices"

	"irca/internal/strictjson"
	"irca/internal/wire"
)

// restrictedParams returns the canonical form of what req discloses, which may be those paths and no others.
func restrictedParams(req wire.AuthorizeRequest, paths []string) ([]byte, error) {
	params, err := strictjson.Parse(req.RestrictedParams)
	if err != nil || params.Kind() != strictjson.Object {
		return nil, wire.Refuse(wire.Malformed, "restricted_params must be an object in strict JSON")
	}
	for path := range params.Members() {
		if !slices.Contains(paths, path) {
			return nil, wire.Refuse(wire.Malformed, "restricted_params may hold only what disclose lists")
		}
	}
	canonical := params.AppendCanonical(nil)
	return canonical, wire.CheckDisclosed(canonical)
}
