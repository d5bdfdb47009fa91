package policy

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"

	"irca/internal/strictjson"
)

// Limits on what one expression reads. CEL counts a lookup as one unit, however large the object.
const (
	maxSteps     = 2_000_000 // members and elements stepped over
	bytesPerStep = 64        // of a string
	maxElements  = 100_000   // in one list
)

// ErrAmbiguous matches the error for arguments that a rule and a server could read differently.
var ErrAmbiguous = errors.New("the arguments are ambiguous")

var errTooMuch = errors.New("they are too large for a rule to read")

func lookalike(key, name string) error {
	return fmt.Errorf("%w: some servers would take %.80q for %.80q; spell it exactly, and once", ErrAmbiguous, key, name)
}

// An evaluation hands one run of an expression the values that it asks for, and converts no others.
type evaluation struct {
	args     strictjson.Value
	caller   *Caller
	literals []string
	steps    int
	failure  error
}

func (*evaluation) Parent() interpreter.Activation { return nil }

func (e *evaluation) ResolveName(name string) (any, bool) {
	switch name {
	case "args":
		return &object{e, e.args}, true
	case "caller.node":
		return e.caller.Node, true
	case "caller.tenant":
		return e.caller.Tenant, true
	case "caller.channel":
		return e.caller.Channel, true
	case "caller.roles":
		return e.caller.Roles, true
	case "caller.actor":
		return e.caller.Actor, true
	case "caller.purpose":
		return e.caller.Purpose, true
	}
	return nil, false
}

// abort ends the run as CEL's own cost limit does. An error value would not: || and && can absorb one.
func (e *evaluation) abort(err error) {
	e.failure = err
	panic(interpreter.EvalCancelledError{Message: err.Error()})
}

// step counts one more value of that size.
func (e *evaluation) step(size int) {
	if e.steps += 1 + size/bytesPerStep; e.steps > maxSteps {
		e.abort(errTooMuch)
	}
}

// NativeToValue makes e the adapter of its lists.
func (e *evaluation) NativeToValue(native any) ref.Val {
	if v, ok := native.(element); ok {
		return e.convert(v.Value)
	}
	return types.DefaultTypeAdapter.NativeToValue(native)
}

type element struct{ strictjson.Value }

func (e *evaluation) convert(v strictjson.Value) ref.Val {
	e.step(0)
	switch v.Kind() {
	case strictjson.Object:
		return &object{e, v}
	case strictjson.Array:
		var elements []element
		for each := range v.Elements() {
			if e.step(0); len(elements) == maxElements {
				e.abort(errTooMuch)
			}
			elements = append(elements, element{each})
		}
		return types.NewList(e, elements)
	case strictjson.Number:
		number, ok := asDouble(v.Raw())
		if e.step(len(v.Raw())); !ok {
			e.abort(fmt.Errorf("%w: a 64-bit float cannot hold %.40s; send fewer digits", ErrAmbiguous, v.Raw()))
		}
		return types.Double(number)
	}
	e.step(len(v.Raw()))
	return types.DefaultTypeAdapter.NativeToValue(v.Any())
}

// asDouble reports whether a float64 holds a number: exactly where only integers
// are left, and below that in the sense that it prints as the same decimal, as 0.1 does.
func asDouble(literal []byte) (float64, bool) {
	const safeDigits = 15
	number, err := strconv.ParseFloat(string(literal), 64)
	if err != nil || len(literal) <= safeDigits && !bytes.ContainsAny(literal, "eE") {
		return number, err == nil
	}
	held := new(big.Rat).SetFloat64(number)
	if math.Abs(number) < 1<<53 {
		held.SetString(strconv.FormatFloat(number, 'e', -1, 64))
	}
	exact, ok := new(big.Rat).SetString(string(literal))
	return number, ok && exact.Cmp(held) == 0
}

// An object is a JSON object as a CEL map.
type object struct {
	run  *evaluation
	json strictjson.Value
}

var _ traits.Mapper = (*object)(nil)

func (o *object) member(name string) (member strictjson.Value) {
	for key, value := range o.json.Members() {
		if o.run.step(len(key)); key == name {
			member = value
		} else if strings.EqualFold(key, name) {
			o.run.abort(lookalike(key, name))
		}
	}
	return member
}

func (o *object) Find(key ref.Val) (ref.Val, bool) {
	name, ok := key.(types.String)
	if !ok {
		return types.NoSuchOverloadErr(), true
	}
	if member := o.member(string(name)); member.Exists() {
		return o.run.convert(member), true
	}
	return nil, false
}

func (o *object) Get(key ref.Val) ref.Val {
	if value, found := o.Find(key); found {
		return value
	}
	return types.NewErr("no such key: %v", key)
}

func (o *object) Contains(key ref.Val) ref.Val {
	name, ok := key.(types.String)
	if !ok {
		return types.NoSuchOverloadErr()
	}
	return types.Bool(o.member(string(name)).Exists())
}

func (o *object) Size() ref.Val {
	var size types.Int
	for key := range o.json.Members() {
		o.run.step(len(key))
		size++
	}
	return size
}

// Iterator refuses a key that looks like one of the expression's strings, with which a loop may compare it.
func (o *object) Iterator() traits.Iterator {
	var keys []string
	for key := range o.json.Members() {
		if o.run.step(len(key) + len(o.run.literals)*bytesPerStep); len(keys) == maxElements {
			o.run.abort(errTooMuch)
		}
		if i := slices.IndexFunc(o.run.literals, func(s string) bool { return s != key && strings.EqualFold(s, key) }); i >= 0 {
			o.run.abort(lookalike(key, o.run.literals[i]))
		}
		keys = append(keys, key)
	}
	return types.NewStringList(types.DefaultTypeAdapter, keys).Iterator()
}

func (o *object) Equal(other ref.Val) ref.Val {
	m, ok := other.(traits.Mapper)
	if !ok {
		return types.False
	}
	same := o.Size() == m.Size()
	for it := m.Iterator(); it.HasNext() == types.True; { // to the end, since a later key may be ambiguous
		key := it.Next()
		value, found := o.Find(key)
		same = found && types.Equal(value, m.Get(key)) == types.True && same
	}
	return types.Bool(same)
}

func (*object) Type() ref.Type { return types.MapType }

func (o *object) Value() any { return o.json }

func (*object) ConvertToNative(to reflect.Type) (any, error) {
	return nil, fmt.Errorf("an object is not a %v", to)
}

func (o *object) ConvertToType(to ref.Type) ref.Val {
	switch to {
	case types.MapType:
		return o
	case types.TypeType:
		return types.MapType
	}
	return types.NoSuchOverloadErr()
}
