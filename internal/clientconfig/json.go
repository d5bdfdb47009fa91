package clientconfig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"

	"irca/internal/textfile"
)

const (
	maxFileSize = 4 << 20
	// maxBrackets bounds the nesting, for a parser that recurses.
	maxBrackets = 100_000
)

var (
	newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	position = regexp.MustCompile(`line (\d+), column (\d+)`)
)

// An object is a JSON object whose members are not decoded yet.
type object map[string]jsontext.Value

func (o object) names() []string { return slices.Sorted(maps.Keys(o)) }

// readObject reads a file of JSON, which if relaxed may have comments and trailing commas.
func readObject(path string, relaxed bool) (root object, err error) {
	text, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	switch text = newlines.Replace(text); {
	case !utf8.ValidString(text) || strings.Contains(text, "\x00"):
		return nil, fmt.Errorf("%s is not UTF-8 text: save it as UTF-8", path)
	case strings.TrimSpace(text) == "":
		return nil, fmt.Errorf("%s is empty: name the file that lists your MCP servers", path)
	case strings.HasPrefix(strings.TrimSpace(text), "```"):
		return nil, fmt.Errorf("%s starts with a Markdown fence: remove the lines with ```", path)
	case strings.Count(text, "[")+strings.Count(text, "{") > maxBrackets:
		return nil, fmt.Errorf("%s has more than %d objects and lists: copy its servers to a file of their own", path, maxBrackets)
	}
	tree, err := hujson.Parse([]byte(text + "\n")) // which ends a last comment
	if err != nil {
		at := position.FindStringSubmatch(err.Error()) // the rest of it may quote a secret
		return nil, fmt.Errorf("%s:%s:%s: not valid JSON: look for a missing comma, bracket or straight quote, or a backslash that is not doubled", path, at[1], at[2])
	}
	if !relaxed && !tree.IsStandard() {
		return nil, fmt.Errorf("%s has a comment or a trailing comma, and a plugin's files must be plain JSON", path)
	}
	tree.Standardize() // which keeps every offset
	err = json.Unmarshal(tree.Pack(), &root)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		line := 1 + strings.Count(text[:min(int(syntax.ByteOffset), len(text))], "\n")
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return nil, fmt.Errorf("%s:%d: duplicate key %.80q: remove or rename one of the two", path, line, syntax.JSONPointer.LastToken())
		}
		return nil, fmt.Errorf("%s:%d: not valid JSON: check the line's \\u escapes", path, line)
	}
	if err != nil || root == nil {
		return nil, fmt.Errorf("%s must hold one JSON object", path)
	}
	return root, nil
}

// A scalar is a string, or a number or boolean as it is written.
type scalar string

func (s *scalar) UnmarshalJSON(text []byte) error {
	switch jsontext.Value(text).Kind() {
	case '"':
		return json.Unmarshal(text, (*string)(s))
	case '0', 't', 'f':
		*s = scalar(text)
		return nil
	}
	return errors.ErrUnsupported
}

// decode's error says what the value should have been.
func decode(value jsontext.Value, into any) error {
	if json.Unmarshal(value, into) != nil {
		return mustBe(into)
	}
	return nil
}

func mustBe(into any) error {
	kind := "an object"
	switch into.(type) {
	case *string:
		kind = "a string"
	case *bool:
		kind = "true or false"
	case *[]string, *[]scalar:
		kind = "a list of strings"
	case *[]input:
		kind = `a list of objects, each with an "id"`
	case *map[string]string, *map[string]*scalar:
		kind = "an object of strings"
	}
	return errors.New("must be " + kind)
}

// fields takes an object's members one by one, and keeps the first fault.
type fields struct {
	rest  object
	loose bool // letter case is ignored, and null is absence
	err   error
}

func (o object) loosely() *fields  { return &fields{rest: maps.Clone(o), loose: true} }
func (o object) strictly() *fields { return &fields{rest: maps.Clone(o)} }

func (f *fields) take(name string, into any) {
	found := false
	for key, value := range f.rest {
		if key != name && (!f.loose || !strings.EqualFold(key, name)) {
			continue
		}
		delete(f.rest, key)
		var err error
		switch {
		case found:
			err = errors.New("is there twice, in different letter case")
		case !f.loose && hasNull(value):
			err = mustBe(into)
		case value.Kind() != 'n':
			err = decode(value, into)
		}
		if found = true; err != nil {
			f.err = cmp.Or(f.err, fmt.Errorf("%q %w", name, err))
		}
	}
}

// hasNull finds what would decode as an empty string.
func hasNull(value jsontext.Value) bool {
	for decoder := jsontext.NewDecoder(strings.NewReader(string(value))); ; {
		if token, err := decoder.ReadToken(); err != nil || token.Kind() == 'n' {
			return err == nil
		}
	}
}
