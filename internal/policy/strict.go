package policy

import (
	"math"

	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

// strictOperators changes three things in CEL. Comparing values of different types is
// an error and not false, since a server may read "true" as true and "5" as 5.
// Arithmetic mixes integers with doubles, since JSON has one kind of number.
// And NaN is an error, since it is neither above a limit nor below it.
func strictOperators(i interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, ok := i.(interpreter.InterpretableCall)
	if !ok {
		return i, nil
	}
	var apply func(a, b ref.Val) ref.Val
	switch call.Function() {
	case operators.Equals:
		apply = equal
	case operators.NotEquals:
		apply = notEqual
	case operators.In:
		apply = in
	case operators.Add:
		apply = arithmetic(traits.Adder.Add)
	case operators.Subtract:
		apply = arithmetic(traits.Subtractor.Subtract)
	case operators.Multiply:
		apply = arithmetic(traits.Multiplier.Multiply)
	case operators.Divide:
		apply = arithmetic(traits.Divider.Divide)
	case overloads.TypeConvertDouble:
		apply = func(a, _ ref.Val) ref.Val { return a.ConvertToType(types.DoubleType) }
	default:
		return i, nil
	}
	return interpreter.NewCall(call.ID(), call.Function(), call.OverloadID(), call.Args(), func(args ...ref.Val) ref.Val {
		result := apply(args[0], args[len(args)-1])
		if number, ok := result.(types.Double); ok && math.IsNaN(float64(number)) {
			return types.NewErr("a value is not a number")
		}
		return result
	}), nil
}

func alike(a, b ref.Val) bool {
	return a == types.NullValue || b == types.NullValue || widen(a).Type().TypeName() == widen(b).Type().TypeName()
}

func widen(v ref.Val) ref.Val {
	if v.Type() == types.IntType || v.Type() == types.UintType {
		return v.ConvertToType(types.DoubleType)
	}
	return v
}

func equal(a, b ref.Val) ref.Val {
	if !alike(a, b) {
		return types.NoSuchOverloadErr()
	}
	return types.Equal(a, b)
}

func notEqual(a, b ref.Val) ref.Val {
	result := equal(a, b)
	if same, ok := result.(types.Bool); ok {
		return !same
	}
	return result
}

// in is true if a member equals v, and otherwise an error if one is of another type.
func in(v, collection ref.Val) ref.Val {
	if o, ok := collection.(*object); ok {
		return o.Contains(v)
	}
	members, ok := collection.(traits.Iterable)
	if !ok {
		return types.NoSuchOverloadErr()
	}
	var result ref.Val = types.False
	for it := members.Iterator(); it.HasNext() == types.True; {
		switch same := equal(v, it.Next()); same {
		case types.True:
			return same
		case types.False:
		default:
			result = same
		}
	}
	return result
}

func arithmetic[T any](apply func(T, ref.Val) ref.Val) func(a, b ref.Val) ref.Val {
	return func(a, b ref.Val) ref.Val {
		if a.Type() == types.DoubleType || b.Type() == types.DoubleType {
			a, b = widen(a), widen(b)
		}
		if left, ok := a.(T); ok {
			return apply(left, b)
		}
		return types.NoSuchOverloadErr()
	}
}
