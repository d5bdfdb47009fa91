package schema

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"irca/internal/strictjson"
	"irca/internal/wire"
)

const (
	transfer = `{"type":"object","required":["to","amount"],"additionalProperties":false,"properties":{
		"to":{"type":"string","pattern":"^ACC-[0-9]+$"},
		"amount":{"type":"number","maximum":9007199254740992},
		"currency":{"enum":["EUR","USD"]},
		"note":{"anyOf":[{"type":"string"},{"type":"null"}]},
		"tags":{"type":"array","items":{"type":"string"}},
		"extra":{"propertyNames":{"maxLength":8},"additionalProperties":{"type":"integer"}}}}`

	filter = `{"oneOf":[
		{"properties":{"op":{"const":"and"},"of":{"items":{"$ref":"#"}}}},
		{"properties":{"op":{"const":"or"},"of":{"items":{"$ref":"#"}}}}]}`

	draft7 = `"$schema":"http://json-schema.org/draft-07/schema#"`
)

// parse returns the absent value for the empty text.
func parse(t testing.TB, text string) strictjson.Value {
	t.Helper()
	v, err := strictjson.Parse([]byte(text))
	if err != nil && text != "" {
		t.Fatalf("%.200s: %v", text, err)
	}
	return v
}

func compile(t testing.TB, text string) *Schema {
	t.Helper()
	s, err := Compile(parse(t, text))
	if err != nil {
		t.Fatalf("%.200s: %v", text, err)
	}
	return s
}

// expect checks the outcome of a call, where the empty reason is acceptance.
func expect(t *testing.T, s *Schema, arguments string, want wire.Reason) wire.Refusal {
	t.Helper()
	err := s.Check(parse(t, arguments))
	refusal, refused := errors.AsType[*wire.Refusal](err)
	if want == "" && err != nil || want != "" && (!refused || refusal.Reason != want) {
		t.Fatalf("%.200s: got %v, want %q", arguments, err, want)
	}
	if !refused {
		return wire.Refusal{}
	}
	return *refusal
}

func TestMessagesSayWhatToFix(t *testing.T) {
	s := compile(t, transfer)
	expect(t, s, `{"to":"ACC-1","amount":9007199254740992,"note":null}`, "")
	const valid = `"to":"ACC-1","amount":1,`
	for arguments, want := range map[string]string{
		``:                               `arguments: missing properties 'to', 'amount'`,
		`null`:                           `arguments: missing properties 'to', 'amount'`,
		`["secret"]`:                     `must be a JSON object`,
		`{"to":"secret","amount":"one"}`: `arguments/amount: got string, want number; arguments/to: must match the pattern ^ACC-[0-9]+$`,
		`{"to":"ACC-1","amount":9007199254740993}`:    `arguments/amount: maximum`,
		`{` + valid + `"currency":"secret"}`:          `arguments/currency: value must be one of 'EUR', 'USD'`,
		`{` + valid + `"note":1}`:                     `arguments/note: got number, want null, or arguments/note: got number, want string`,
		`{` + valid + `"tags":["secret",2]}`:          `arguments/tags/1: got number, want string`,
		`{` + valid + `"secret":1}`:                   `additional properties 'secret' not allowed`,
		`{` + valid + `"extra":{"secret":1.5}}`:       `arguments/extra/secret: got number, want integer`,
		`{` + valid + `"extra":{"secret-too-big":1}}`: `invalid propertyName 'secret-too-big'`,
	} {
		refusal := expect(t, s, arguments, wire.InvalidArguments)
		if !strings.Contains(refusal.Message, want) {
			t.Errorf("%s: got %q, want %q", arguments, refusal.Message, want)
		}
		if refusal.Cause == "" || strings.Contains(refusal.Cause, "secret") {
			t.Errorf("%s: the cause is %q", arguments, refusal.Cause)
		}
	}
}

func TestMessagesAreBounded(t *testing.T) {
	long := strings.Repeat("é", 5000)
	for _, arguments := range []string{
		`{"` + long + `":1}`,
		`{"extra":{"` + long + `":"x"}}`,
		`{"tags":[` + strings.Repeat("1,", 2000) + `1]}`,
	} {
		message := expect(t, compile(t, transfer), arguments, wire.InvalidArguments).Message
		if len(message) > 800 || !utf8.ValidString(message) {
			t.Errorf("a message of %d bytes: %q", len(message), message)
		}
	}
}

func TestNilSchemaAcceptsAnyObject(t *testing.T) {
	for _, arguments := range []string{``, `null`, `{"a":1,"A":2}`} {
		expect(t, nil, arguments, "")
	}
	expect(t, nil, `[]`, wire.InvalidArguments)
}

func TestLookalikeKeysAtAnyDepth(t *testing.T) {
	const leaf = `{"properties":{"task":{"type":"integer"}}}`
	for schema, arguments := range map[string]string{
		`%s`:                                               `%s`,
		`{"properties":{"a":%s}}`:                          `{"a":%s}`,
		`{"additionalProperties":%s}`:                      `{"a":%s}`,
		`{"patternProperties":{"^a":%s}}`:                  `{"a":%s}`,
		`{"allOf":[true,%s]}`:                              `%s`,
		`{"anyOf":[true,%s]}`:                              `%s`,
		`{"oneOf":[false,%s]}`:                             `%s`,
		`{"if":true,"then":%s}`:                            `%s`,
		`{"$ref":"#/$defs/a","$defs":{"a":%s}}`:            `%s`,
		`{"properties":{"a":{"items":%s}}}`:                `{"a":[{},%s]}`,
		`{"properties":{"a":{"prefixItems":[%s]}}}`:        `{"a":[%s,{"TASK":1}]}`,
		`{"allOf":[%s],"properties":{"a":{"$ref":"#"}}}`:   `{"a":{"a":%s}}`,
		`{` + draft7 + `,"properties":{"a":{"items":%s}}}`: `{"a":[%s]}`,
		`{` + draft7 + `,"properties":{"a":{"items":[true],"additionalItems":%s}}}`: `{"a":[{"TASK":1},%s]}`,
	} {
		t.Run(schema, func(t *testing.T) {
			s := compile(t, fmt.Sprintf(schema, leaf))
			expect(t, s, fmt.Sprintf(arguments, `{"task":1,"other":{"Task":1}}`), "")
			for _, key := range []string{"Task", "taſk", "tas\u212A"} {
				refusal := expect(t, s, fmt.Sprintf(arguments, `{"task":1,"`+key+`":"x"}`), wire.Malformed)
				if strings.Contains(refusal.Cause, key) {
					t.Errorf("the cause is %q", refusal.Cause)
				}
			}
		})
	}
}

func TestPropertiesMayDifferByCase(t *testing.T) {
	s := compile(t, `{"allOf":[{"properties":{"id":{}}},{"properties":{"ID":{}}}]}`)
	expect(t, s, `{"id":1,"ID":2}`, "")
	expect(t, s, `{"Id":1}`, wire.Malformed)
}

func TestWhatIsLeftToTheServer(t *testing.T) {
	const ahead, behind = `{"pattern":"^(?=x)"}`, `{"pattern":"(?<=y)$"}`
	for _, c := range []struct{ draft, property, valid string }{
		{``, `{"format":"email"}`, `"x"`},
		{draft7 + `,`, `{"format":"email"}`, `"x"`},
		{draft7 + `,`, `{"items":{"anyOf":[{"format":"date-time"}]}}`, `["x"]`},
		{``, ahead, `"x"`},
		{``, `{"not":` + behind + `}`, `"x"`},
		{``, `{"oneOf":[` + ahead + `,` + behind + `]}`, `"x"`},
		{`"$dynamicAnchor":"n",`, `{"oneOf":[{"$dynamicRef":"#n"},` + ahead + `]}`, `"x"`},
		{``, `{"if":` + behind + `,"then":false}`, `"x"`},
		{``, `{"contains":` + ahead + `,"maxContains":1}`, `["x","y"]`},
		{``, `{"patternProperties":{"^(?=x)":{"type":"string"},"^y":true},"additionalProperties":false}`, `{"x":"","y":1}`},
	} {
		t.Run(c.property, func(t *testing.T) {
			s := compile(t, `{`+c.draft+`"properties":{"a":`+c.property+`,"b":{"oneOf":[{"type":"string"}]}}}`)
			expect(t, s, `{"a":`+c.valid+`}`, "")
			expect(t, s, `{"a":`+c.valid+`,"b":1}`, wire.InvalidArguments)
		})
	}
}

func TestDrafts(t *testing.T) {
	const prefixItems = `"properties":{"a":{"prefixItems":[{"type":"string"}]}}`
	expect(t, compile(t, `{`+prefixItems+`}`), `{"a":[1]}`, wire.InvalidArguments)
	expect(t, compile(t, `{`+draft7+`,`+prefixItems+`}`), `{"a":[1]}`, "")
	draft4 := compile(t, `{"$schema":"http://json-schema.org/draft-04/schema#","properties":{"a":{"minimum":0,"exclusiveMinimum":true}}}`)
	expect(t, draft4, `{"a":0}`, wire.InvalidArguments)
}

func TestCompileRefuses(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a schema was fetched") }))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(file, []byte(`{}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for schema, want := range map[string]string{
		``:                                 "missing",
		`null`:                             "invalid",
		`{"type":"text"}`:                  "invalid",
		`{"$ref":"#/$defs/gone"}`:          "not found",
		`{"$ref":"other.json"}`:            "never loaded",
		`{"$ref":"file://` + file + `"}`:   "never loaded",
		`{"$ref":"` + server.URL + `"}`:    "never loaded",
		`{"$schema":"` + server.URL + `"}`: "never loaded",
		`{"title":"` + strings.Repeat("x", MaxSize) + `"}`: "larger than",
	} {
		if _, err := Compile(parse(t, schema)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", schema, err, want)
		}
	}
}

func TestWorkIsBounded(t *testing.T) {
	nest := func(depth int) string {
		return strings.Repeat(`{"of":[`, depth) + strings.Repeat(`],"op":"or"}`, depth) // each branch is ruled out only at its end
	}
	expect(t, compile(t, filter), nest(10), "")
	expect(t, compile(t, filter), nest(60), wire.TooLarge)
	expect(t, compile(t, `{"not":{"$ref":"#/$defs/f"},"$defs":{"f":`+strings.ReplaceAll(filter, `"#"`, `"#/$defs/f"`)+`}}`), nest(60), wire.TooLarge)
	expect(t, compile(t, `{"allOf":[{"$ref":"#"}]}`), `{}`, wire.InvalidArguments)

	var doubling strings.Builder
	for i := range 60 {
		fmt.Fprintf(&doubling, `"d%d":{"allOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]},`, i, i+1)
	}
	expect(t, compile(t, `{"$ref":"#/$defs/d0","$defs":{`+doubling.String()+`"d60":true}}`), `{}`, wire.TooLarge)
}

func TestLargeArgumentsAreStillChecked(t *testing.T) {
	start := `{"to":"ACC-1","amount":1,"tags":[` + strings.Repeat(`"",`, maxDetailedSteps)
	for _, s := range []*Schema{compile(t, transfer), compile(t, `{"if":true,"then":`+transfer+`}`)} { // the second is not plain
		expect(t, s, start+`""]}`, "")
		expect(t, s, start+`1]}`, wire.InvalidArguments)
	}
}

// FuzzCheck holds the two ways of validating to one verdict.
func FuzzCheck(f *testing.F) {
	f.Add(transfer, `{"to":"ACC-1","amount":1,"tags":["a"],"extra":{"a":1}}`)
	f.Add(filter, `{"op":"and","of":[{"op":"xor"}]}`)
	f.Add(`{"required":["a"],"properties":{"a":{"items":{"anyOf":[{"type":"integer","minimum":1},{"maxLength":2}]}}}}`, `{"a":[1,"b"]}`)
	f.Add(`{"oneOf":[{"pattern":"(?=a)"},{"$ref":"#"}],"unevaluatedProperties":false}`, `{"a":1}`)
	f.Fuzz(func(t *testing.T, schema, text string) {
		document, _ := strictjson.Parse([]byte(schema))
		arguments, _ := strictjson.Parse([]byte(text))
		s, err := Compile(document)
		if err != nil || arguments.Kind() != strictjson.Object {
			return
		}
		err = s.Check(arguments)
		if refusal, ok := errors.AsType[*wire.Refusal](err); ok && refusal.Reason != wire.InvalidArguments {
			return
		}
		if fits := s.fits(arguments.Any()); fits != (err == nil) {
			t.Fatalf("Check returned %v, but the negation says that fitting is %t", err, fits)
		}
		if got, _ := s.plain.check(arguments, baseSteps); got == invalid && err == nil {
			t.Fatal("the checker refuses what the validator accepts")
		}
	})
}

func BenchmarkCheck(b *testing.B) {
	s := compile(b, transfer)
	const start, large = `{"to":"ACC-882","amount":120.5,`, 4 << 20
	var members strings.Builder
	for i := 0; members.Len() < large; i++ {
		fmt.Fprintf(&members, `"k%d":%[1]d,`, i)
	}
	for _, c := range []struct {
		name, arguments string
		valid           bool
	}{
		{"small", start + `"currency":"EUR"}`, true},
		{"4MiB-string", start + `"note":"` + strings.Repeat("x", large) + `"}`, true},
		{"4MiB-array", start + `"tags":[` + strings.Repeat(`"label",`, large/8) + `""]}`, true},
		{"4MiB-pattern", `{"amount":1,"to":"ACC-` + strings.Repeat("8", large) + `"}`, true},
		{"4MiB-map", start + `"extra":{` + members.String() + `"":0}}`, true},
		{"4MiB-all-wrong", start + `"tags":[` + strings.Repeat(`0,`, large/2) + `0]}`, false},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			arguments := parse(b, c.arguments)
			for b.Loop() {
				if err := s.Check(arguments); (err == nil) != c.valid {
					b.Fatal(err)
				}
			}
		})
	}
}
