package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"irca/internal/wire"
)

// Limits on the parts of a refusal's message, in bytes.
const (
	maxPathLength     = 120
	maxProblemLength  = 240
	maxProblemsLength = 720
)

func explain(failure *jsonschema.ValidationError) *wire.Refusal {
	problems := describe(failure, message.NewPrinter(language.English))
	for len(failure.Causes) > 0 {
		failure = failure.Causes[0]
	}
	_, location, _ := strings.Cut(failure.SchemaURL, "#")
	keyword := strings.Join(append([]string{location}, failure.ErrorKind.KeywordPath()...), "/")
	return wire.Refuse(wire.InvalidArguments, "the arguments do not fit the tool's input schema: %s", problems).
		Because("the arguments fail the input schema at #" + clip(keyword, maxProblemLength))
}

// describe says where the arguments are wrong and what was expected there.
func describe(failure *jsonschema.ValidationError, printer *message.Printer) string {
	separator := "; "
	switch failure.ErrorKind.(type) {
	case *kind.AnyOf, *kind.OneOf:
		separator = ", or "
	case *kind.Contains, *kind.MinContains, *kind.PropertyNames:
		failure.Causes = nil // they would blame values that may be fine
	}
	if len(failure.Causes) == 0 {
		path := strings.Join(append([]string{"arguments"}, failure.InstanceLocation...), "/")
		return clip(path, maxPathLength) + ": " + clip(problem(failure.ErrorKind, printer), maxProblemLength)
	}
	parts := make([]string, len(failure.Causes))
	for i, cause := range failure.Causes {
		parts[i] = describe(cause, printer)
	}
	slices.Sort(parts) // the validator visits members in random order
	return clip(strings.Join(slices.Compact(parts), separator), maxProblemsLength)
}

func problem(k jsonschema.ErrorKind, printer *message.Printer) string {
	switch k := k.(type) {
	case *kind.Pattern:
		return fmt.Sprintf("must match the pattern %s", k.Want) // the library starts with the whole value
	case *kind.FalseSchema, *kind.Not:
		return "is not allowed"
	case *kind.AdditionalProperties:
		slices.Sort(k.Properties)
	}
	return k.LocalizedString(printer)
}

func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "…"
}
