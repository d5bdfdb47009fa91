package schema

import (
	"bytes"
	"cmp"
	"math"
	"math/big"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Numbers are compared exactly, but through float64 where that gives the same
// answer. Rounding keeps their order, so only a tie needs more.

// shortDigits is how many significant digits always survive rounding to a float64.
const shortDigits = 15

type number struct {
	literal []byte
	rounded float64 // NaN if the literal is too long to be worth it
	short   bool    // no other short number rounds to the same
}

func readNumber(literal []byte) number {
	if len(literal) > 32 {
		return number{literal, math.NaN(), false}
	}
	whole := 0
	for _, c := range literal {
		if c-'0' > 9 || len(literal) > shortDigits {
			rounded, _ := strconv.ParseFloat(string(literal), 64) // infinite when out of range
			return number{literal, rounded, len(literal) <= shortDigits && bytes.IndexByte(literal, 'e') < 0 && bytes.IndexByte(literal, 'E') < 0}
		}
		whole = 10*whole + int(c-'0')
	}
	return number{literal, float64(whole), true}
}

func (x number) exact() *big.Rat {
	exact, _ := new(big.Rat).SetString(string(x.literal)) // which takes any number within strictjson's limits
	return exact
}

func (x number) isInteger() bool {
	if x.short {
		return x.rounded == math.Trunc(x.rounded)
	}
	return !bytes.ContainsAny(x.literal, ".eE") || x.exact().IsInt()
}

// A bound is a minimum or a maximum.
type bound struct {
	exact     *big.Rat
	side      int // of it that is admitted: +1 above, or -1 below
	exclusive bool
	rounded   float64
	short     bool
}

func boundsOf(s *jsonschema.Schema) (bounds []bound) {
	for _, b := range []bound{
		{exact: s.Minimum, side: +1}, {exact: s.ExclusiveMinimum, side: +1, exclusive: true},
		{exact: s.Maximum, side: -1}, {exact: s.ExclusiveMaximum, side: -1, exclusive: true},
	} {
		if b.exact != nil {
			b.rounded, _ = b.exact.Float64()
			back, isFinite := new(big.Rat).SetString(strconv.FormatFloat(b.rounded, 'g', shortDigits, 64))
			b.short = isFinite && back.Cmp(b.exact) == 0
			bounds = append(bounds, b)
		}
	}
	return bounds
}

func (b *bound) admits(x number) bool {
	order := cmp.Compare(x.rounded, b.rounded)
	if math.IsNaN(x.rounded) || order == 0 && (!x.short || !b.short) {
		order = x.exact().Cmp(b.exact)
	}
	return order == b.side || order == 0 && !b.exclusive
}
