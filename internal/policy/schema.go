package policy

import _ "embed" // for the schema

//go:embed policy.schema.json
var schema string

// Schema returns the JSON Schema of a policy file, for editors. It accepts the
// usual spelling of each value, and cannot see expressions or conflicts.
func Schema() string { return schema }
