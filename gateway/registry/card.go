package registry

import (
	"slices"

	"irca/gateway/search"
	"irca/internal/strictjson"
)

// A described is a definition's document under one list of the operator's examples.
type described struct {
	examples []string
	document *search.Document
}

// document does its work once, unless the examples change.
func (d *Definition) document(examples []string) *search.Document {
	if last := d.described.Load(); last != nil && slices.Equal(last.examples, examples) {
		return last.document
	}
	value, _ := strictjson.Parse(d.JSON) // it has been parsed before
	made := search.NewDocument(Cards(value), examples)
	d.described.Store(&described{examples, made})
	return made
}

// Cards returns the text of a definition, and then that of each of its skills.
func Cards(definition strictjson.Value) []search.Card {
	cards := []search.Card{cardOf(definition)}
	for skill := range definition.Get("skills").Elements() {
		cards = append(cards, cardOf(skill))
	}
	return cards
}

func cardOf(v strictjson.Value) search.Card {
	card := search.Card{Name: v.Get("name").Text(), Title: v.Get("title").Text(), Description: v.Get("description").Text()}
	if card.Title == "" {
		card.Title = v.Get("annotations").Get("title").Text()
	}
	// MCP has no member for either. FastMCP puts tags under its own name, which has changed.
	meta := v.Get("_meta")
	for _, place := range []strictjson.Value{v, meta, meta.Get("fastmcp"), meta.Get("_fastmcp")} {
		card.Tags = appendTexts(card.Tags, place.Get("tags"))
		card.Examples = appendTexts(card.Examples, place.Get("examples"))
	}
	schema := v.Get("inputSchema")
	for name, property := range schema.Get("properties").Members() {
		card.Parameters = append(card.Parameters, name)
		card.Details = append(card.Details, property.Get("description").Text())
		card.Details = appendTexts(card.Details, property.Get("enum"), property.Get("items").Get("enum"), property.Get("examples"))
	}
	for example := range schema.Get("examples").Elements() {
		for _, argument := range example.Members() {
			card.Details = append(card.Details, argument.Text())
		}
	}
	return card
}

func appendTexts(texts []string, lists ...strictjson.Value) []string {
	for _, list := range lists {
		for element := range list.Elements() {
			if text := element.Text(); text != "" {
				texts = append(texts, text)
			}
		}
	}
	return texts
}
