package policy

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"irca/internal/strictjson"
)

func TestSchemaHasTheParsersKeysAndValues(t *testing.T) {
	root := arguments(t, Schema())
	defs, doc := root.Get("$defs"), manual(t)
	for name, keys := range map[string][]string{
		"": fileKeys, "node": nodeKeys, "tool": toolKeys, "prompt": promptKeys, "resource": resourceKeys, "method": methodKeys,
		"channel": channelKeys, "operator": operatorKeys, "inspect": inspectKeys, "agent": agentKeys, "receives": receivesKeys,
	} {
		def := defs.Get(name)
		if name == "" {
			def = root
		}
		got := slices.Sorted(maps.Keys(maps.Collect(def.Get("properties").Members())))
		if !slices.Equal(got, slices.Sorted(slices.Values(keys))) || def.Get("additionalProperties").Any() != false {
			t.Errorf("%q: the schema has %v, and the parser %v", name, got, keys)
		}
		for _, key := range keys {
			if !strings.Contains(doc, "`"+key+"`") {
				t.Errorf("the manual lacks %s", key)
			}
		}
	}
	rights := slices.Collect(defs.Get("operator").Get("properties").Get("rights").Get("anyOf").Elements())[0]
	for want, def := range map[string]strictjson.Value{asJSON(t, tiers): defs.Get("tier"), asJSON(t, Rights()): rights} {
		if got := string(def.Get("enum").AppendCanonical(nil)); got != want {
			t.Errorf("the schema has %s, and the parser %s", got, want)
		}
	}
}

func TestSchemaAgreesWithTheParser(t *testing.T) {
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("urn:policy", arguments(t, Schema()).Any()); err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("urn:policy")
	for _, text := range append(docExamples(t),
		"nodes:", head, head+"  Bank:", head+"version: 2", inNode, inNode+"trust: high", inNode+"updates: never", inNode+"roles: a b", inNode+"digests: x",
		inNode+"record_only: when", inNode+"inspect: {}", inNode+"inspect: {url: 'unix:/a', send: [results]}", inNode+"inspect: {url: a}",
		inTool+"roles: []", inTool+"roles:", inTool+"rate: 10", inTool+"rate: 10/h", inTool+"approval: true", inTool+"when: [a]", inTool+"effect: none",
		inNode+"agent: {push: []}", inNode+"agent: {push: hooks}", inNode+"agent: {receives: {max_bytes: 1k}}", inNode+"agent: {receives: {parts: image}}", inNode+"agent: {receives: }",
		inTool+"binding: exact", inTool+"record_only: roles", head+"operators: {a: {rights: all}}",
	) {
		var document any
		if err := yaml.Unmarshal([]byte(text), &document); err != nil {
			t.Fatal(err)
		}
		_, parseErr := Parse("p.yaml", []byte(text))
		if err := schema.Validate(document); (err == nil) != (parseErr == nil) {
			t.Errorf("%s\nthe schema says %v, and the parser %v", text, err, parseErr)
		}
	}
}
