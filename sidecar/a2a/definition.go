package a2a

import (
	"strings"

	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
)

const (
	cardKey = "irca/card"
	// Nowhere stands for the address in a definition's card, so that all replicas have one digest.
	Nowhere = "http://agent.invalid"

	inputSchema = `{"type":"object","properties":{` +
		`"message":{"type":"string","description":"What to ask or tell the agent"},` +
		`"data":{"type":"object","description":"Structured input to go with the message"},` +
		`"task_id":{"type":"string","description":"With a message, continues that task. Alone, returns its state and results"},` +
		`"context_id":{"type":"string","description":"Continues an earlier conversation"},` +
		`"wait":{"type":"boolean","description":"False returns a task_id at once, to ask for later"}` +
		`},"additionalProperties":false}`
)

// Definition returns the agent as a tool for the registry. The skills are in its
// description to be read, and apart to be searched one by one. It holds the card that callers get, so
// that its digest covers every word of that.
func (c *Card) Definition() []byte {
	name := c.value.Get("name").Text()
	lines := []string{name + ": " + c.value.Get("description").Text()}
	var skills [][]byte
	for skill := range c.value.Get("skills").Elements() {
		skills = append(skills, pick(skill, "name", "description", "tags", "examples").JSON())
		lines = append(lines, "- "+skill.Get("name").Text()+": "+skill.Get("description").Text()+
			listed(" Tags: ", skill.Get("tags"), ", ")+listed(" Examples: ", skill.Get("examples"), "; "))
	}
	return jsonrpc.Object{}.WithText("name", wire.Agent).WithText("title", name).WithText("description", strings.Join(lines, "\n")).
		With("inputSchema", []byte(inputSchema)).With("skills", jsonrpc.Array(skills...)).
		With("_meta", jsonrpc.Object{}.With(cardKey, c.For(Nowhere, true)).JSON()).JSON()
}

func listed(label string, array strictjson.Value, separator string) string {
	var texts []string
	for element := range array.Elements() {
		texts = append(texts, element.Text())
	}
	if len(texts) == 0 {
		return ""
	}
	return label + strings.Join(texts, separator)
}

// CardIn returns the card in a Definition. It knows the agent's forms, and not their paths.
func CardIn(definition strictjson.Value) (*Card, error) {
	return ReadCard(definition.Get("_meta").Get(cardKey).Raw())
}
