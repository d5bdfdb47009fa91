package schema

import (
	"errors"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"irca/internal/strictjson"
	"irca/internal/wire"
)

// Limits on the work of a check, in steps of one subschema applied to one
// value. Without them, a recursive oneOf takes time exponential in the depth of
// the arguments.
const (
	baseSteps        = 1 << 18
	stepsPerByte     = 4
	maxDetailedSteps = 1 << 15 // past this, a refusal does not say what is wrong
	bytesPerStep     = 256     // of a value, for which a checker counts one more
)

var noArguments, _ = strictjson.Parse([]byte("{}"))

// Check returns a *wire.Refusal unless arguments fit the schema. Absent or null
// arguments are {}, and a nil Schema accepts any object. The reason is
//
//   - Malformed for a key that equals a property only after case folding, since
//     a server that ignores case would read a value that was never checked;
//   - TooLarge if the check would take work out of proportion to the arguments;
//   - InvalidArguments otherwise.
//
// The refusal's Cause quotes the schema alone, and is safe to log.
func (s *Schema) Check(arguments strictjson.Value) error {
	kind := arguments.Kind()
	if kind != strictjson.Object && kind != strictjson.Absent && kind != strictjson.Null {
		return wire.Refuse(wire.InvalidArguments, "the arguments must be a JSON object").Because("the arguments are not an object")
	}
	if s == nil {
		return nil
	}

	if kind != strictjson.Object {
		arguments = noArguments
	}
	limit := baseSteps + stepsPerByte*len(arguments.Raw())
	verdict, mayHaveLookalike := s.plain.check(arguments, limit)
	if verdict == valid && !mayHaveLookalike {
		return nil
	}
	w := walker{limit: limit, stack: make([]*jsonschema.Schema, 0, 16)}
	w.push(s.root)
	if refusal := w.walk(arguments, 0); refusal != nil {
		return refusal
	}
	isLarge := w.steps > maxDetailedSteps
	switch {
	case verdict == valid, isLarge && verdict == undecided && s.fits(arguments.Any()):
		return nil
	case isLarge:
		return wire.Refuse(wire.InvalidArguments, "the arguments do not fit the tool's input schema; send a smaller part of them to learn why").
			Because("large arguments fail the input schema")
	}
	err := s.root.Validate(arguments.Any())
	if failure, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		return explain(failure)
	}
	return err
}

// fits validates a value without keeping the details of failures.
func (s *Schema) fits(value any) bool { return s.negation.Validate(value) != nil }
