package det

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"irca/internal/strictjson"
)

// A Salt keeps those who see a digest from guessing the parameters behind it.
type Salt [16]byte

// NewSalt returns a random salt.
func NewSalt() Salt {
	var salt Salt
	rand.Read(salt[:])
	return salt
}

// ParseSalt parses the result of Salt.String.
func ParseSalt(s string) (Salt, error) {
	if salt := decodeBase64(s, nil); len(salt) == len(Salt{}) {
		return Salt(salt), nil
	}
	return Salt{}, errors.New("det: a salt must be 16 bytes in base64url without padding")
}

// String returns the salt in base64url without padding.
func (s Salt) String() string { return base64url.EncodeToString(s[:]) }

// Digest returns the params_digest of a request, given its Canonical form.
func Digest(salt Salt, canonical []byte) string { return digest(salt[:], canonical) }

// DefinitionDigest returns the schema_digest of a tool's whole definition.
func DefinitionDigest(definition strictjson.Value) string {
	return digest(nil, definition.AppendCanonical(make([]byte, 0, len(definition.Raw()))))
}

func digest(salt, canonical []byte) string {
	hash := sha256.New()
	hash.Write(salt)
	hash.Write(canonical)
	text := append(make([]byte, 0, len("sha256:")+2*sha256.Size), "sha256:"...)
	return string(hex.AppendEncode(text, hash.Sum(make([]byte, 0, sha256.Size))))
}

// Canonical returns the bytes that a digest covers: the canonical JSON of
// everything in a request that selects behaviour.
func Canonical(method string, params strictjson.Value) []byte {
	canonical, _ := CanonicalParts(method, params)
	return canonical
}

// CanonicalParts is Canonical, and also returns the part of it that is params.arguments, or nil.
func CanonicalParts(method string, params strictjson.Value) (canonical, arguments []byte) {
	dst := openRequest(method, len(params.Raw()))
	if params.Exists() && params.Kind() != strictjson.Object {
		return append(params.AppendCanonical(dst), '}'), nil
	}
	members := boundParams(make([]member, 0, 4), method, params)
	dst = append(strictjson.AppendObject(dst, members), '}')
	for _, m := range members {
		if m.Name == "arguments" {
			arguments = dst[m.Start:m.End]
		}
	}
	return dst, arguments
}

// CanonicalCall is Canonical for a tools/call that is not written yet. Any of the values may be absent.
func CanonicalCall(name string, arguments, inputResponses, requestState strictjson.Value) []byte {
	members := slices.DeleteFunc([]member{
		{Name: "name", Value: strictjson.StringValue(name)}, {Name: "inputResponses", Value: inputResponses}, {Name: "requestState", Value: requestState},
	}, func(m member) bool { return !m.Value.Exists() })
	if arguments.Kind() == strictjson.Null {
		arguments = strictjson.Value{}
	}
	dst := openRequest("tools/call", len(`"name":""`)+len(name)+len(arguments.Raw()))
	return append(strictjson.AppendObject(dst, append(members, member{Name: "arguments", Value: arguments})), '}')
}

// openRequest returns what comes before the params, with room for size bytes of them.
func openRequest(method string, size int) []byte {
	const frame = len(`{"method":"","params":{"arguments":{},}}`)
	dst := make([]byte, 0, frame+len(method)+size)
	return append(strictjson.AppendQuote(append(dst, `{"method":`...), method), `,"params":`...)
}

// Arguments returns what the policy's rules and disclose read of a request:
// params.arguments, or all of params for a method that has no such member.
func Arguments(method string, params strictjson.Value) strictjson.Value {
	if takesArguments(method) {
		return params.Get("arguments")
	}
	return params
}

func takesArguments(method string) bool { return method == "tools/call" || method == "prompts/get" }

type member = strictjson.Member

func boundParams(bound []member, method string, params strictjson.Value) []member {
	takesArguments := takesArguments(method)
	if takesArguments && !params.Get("arguments").Exists() {
		bound = append(bound, member{Name: "arguments"})
	}
	for name, value := range params.Members() {
		switch kind := value.Kind(); {
		case name == "arguments" && takesArguments && kind == strictjson.Null:
			bound = append(bound, member{Name: name})
		case name == "_meta" && (kind == strictjson.Object || kind == strictjson.Null):
			if meta := boundMeta(value); len(meta) > 0 {
				bound = append(bound, member{Name: name, Members: meta})
			}
		default:
			bound = append(bound, member{Name: name, Value: value})
		}
	}
	return bound
}

func boundMeta(meta strictjson.Value) (bound []member) {
	for name, value := range meta.Members() {
		if !IsTransportKey(name) {
			bound = append(bound, member{Name: name, Value: value})
		}
	}
	return bound
}

// IsTransportKey reports whether a key of _meta may change between the retries
// of one call.
func IsTransportKey(name string) bool {
	switch name {
	case "progressToken", "traceparent", "tracestate", "baggage":
		return true
	}
	return strings.HasPrefix(name, "io.modelcontextprotocol/")
}
