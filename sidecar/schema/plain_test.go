package schema

import (
	"math/rand/v2"
	"strings"
	"testing"

	"irca/internal/wire"
)

// A generator draws from so few names and values that schemas and arguments often meet.
type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) value(depth int) string {
	if depth == 0 || g.IntN(2) == 0 {
		return g.pick("null", "true", "0", "1", "2", "-1", "1.0", "1.5", "2e0", "1e-1", "9007199254740993", "0.5", "0.50000000000000001",
			"1.00000000000000000000000000000000000001", "-0", "1e400", "1e-400", `""`, `"a"`, `"\u0061"`, `"é"`, `"ab"`, `"1"`, "[]", "{}")
	}
	return g.expand(g.pick(`[V]`, `[V,V]`, `{"a":V}`, `{"\u0062":V}`, `{"a":V,"b":V}`, `{"a":V,"c":V}`, `[V,V,V]`, `{"c":V,"B":V}`), depth)
}

const manyProperties = `,"d":{},"e":{},"f":{},"g":{},"h":{},"i":{},"j":{},"k":{},"l":{},"m":{},"n":{},"o":{}`

func (g generator) schema(depth int) string {
	if depth == 0 {
		return g.pick("true", "false", "{}", `{"type":"integer"}`, `{"type":"string"}`, `{"$ref":"#"}`, `{"$ref":"#/properties/a"}`)
	}
	keywords := [][]string{
		{`"type":"object"`, `"type":"array"`, `"type":"number"`, `"type":["integer","null"]`, `"type":["string","boolean"]`},
		{`"enum":["a",1]`, `"enum":["","1",{},[]]`, `"const":1.0`, `"const":{"a":"\u0061"}`, `"const":null`},
		{`"anyOf":[S,S]`, `"oneOf":[S,S]`, `"allOf":[S,S]`, `"not":S`}, {`"$ref":"#"`}, {`"required":["a"]`, `"required":["a","b"]`},
		{`"properties":{"a":S,"b":S}`, `"properties":{"B":S}`, `"properties":{"b":S` + manyProperties + `}`}, {`"additionalProperties":S`},
		{`"items":S`, `"items":[S]`}, {`"prefixItems":[S]`, `"additionalItems":S`}, {`"minItems":1`, `"maxItems":1`, `"uniqueItems":true`},
		{`"minLength":2`, `"maxLength":1`, `"pattern":"^a"`}, {`"propertyNames":S`, `"maxProperties":1`, `"minProperties":2`},
		{`"minimum":1`, `"minimum":0.5`, `"exclusiveMinimum":0`, `"exclusiveMinimum":0.5`, `"minimum":1e-400`, `"multipleOf":0.5`},
		{`"maximum":1`, `"maximum":9007199254740992`, `"exclusiveMaximum":1e400`, `"exclusiveMaximum":0.50000000000000001`},
		{`"contains":S`, `"title":""`, `"format":"uuid"`, `"readOnly":true`},
	}
	var chosen []string
	for _, i := range g.Perm(len(keywords))[:1+g.IntN(3)] {
		chosen = append(chosen, g.expand(g.pick(keywords[i]...), depth))
	}
	return "{" + strings.Join(chosen, ",") + "}"
}

// expand replaces each S with a schema and each V with a value.
func (g generator) expand(template string, depth int) string {
	var out strings.Builder
	for _, r := range template {
		switch r {
		case 'S':
			out.WriteString(g.schema(depth - 1))
		case 'V':
			out.WriteString(g.value(depth - 1))
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

func TestCheckAgreesWithTheValidator(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(1, 2))}
	plainVerdicts := map[bool]int{}
	for range 1500 {
		text := `{` + g.pick("", draft7+",") + `"properties":{"a":` + g.schema(2) + `}}`
		s, err := Compile(parse(t, text))
		if err != nil { // a list under items, in the wrong draft
			continue
		}
		for range 30 {
			arguments := parse(t, `{"a":`+g.value(2)+`}`)
			fits := s.root.Validate(arguments.Any()) == nil
			w := walker{limit: baseSteps}
			w.push(s.root)
			hasLookalike := w.walk(arguments, 0) != nil
			if err := s.Check(arguments); (err == nil) != (fits && !hasLookalike) {
				t.Fatalf("%s with %s: got %v, but valid is %t and a lookalike %t", text, arguments.Raw(), err, fits, hasLookalike)
			}
			if s.plain == nil {
				continue
			}
			if got, _ := s.plain.check(arguments, baseSteps); got == undecided || (got == valid) != fits {
				t.Fatalf("%s with %s: the checker's verdict is %d", text, arguments.Raw(), got)
			}
			plainVerdicts[fits]++
		}
	}
	if plainVerdicts[true] < 5000 || plainVerdicts[false] < 5000 {
		t.Fatalf("too few cases had a plain schema: %v", plainVerdicts)
	}
}

func TestCommonCallsNeedNoValidator(t *testing.T) {
	s := compile(t, `{"type":"object","required":["items"],"additionalProperties":false,"title":"Order","properties":{
		"note":{"anyOf":[{"type":"string","format":"email"},{"type":"null"}],"default":null},
		"items":{"type":"array","items":{"$ref":"#/$defs/Item"}}},
		"$defs":{"Item":{"properties":{"unit":{"enum":["kg","m"]},"count":{"type":"integer","minimum":1}}}}}`)
	arguments := parse(t, `{"note":null,"items":[{"unit":"kg","count":2,"other":[{"a":1.5}]}]}`)
	if n := testing.AllocsPerRun(1, func() { _ = s.Check(arguments) }); n != 0 || s.Check(arguments) != nil {
		t.Errorf("a valid call takes %v allocations, or is refused", n)
	}
	expect(t, s, `{"items":[{"count":2.0}]}`, "")
	expect(t, s, `{"items":[{"count":2.5}]}`, wire.InvalidArguments)
}
