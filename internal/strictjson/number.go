package strictjson

import (
	"bytes"
	"fmt"
	"strconv"
)

// ECMAScript writes 0.DIGITS × 10^point without an exponent within these bounds.
const (
	minPlainPoint = -5
	maxPlainPoint = 21
)

func checkNumber(literal []byte) error {
	if len(literal) > MaxNumberLength {
		return fmt.Errorf("%w: a number is longer than %d bytes", ErrLimit, MaxNumberLength)
	}
	if _, exponent := cutExponent(literal); exponent < -MaxExponent || exponent > MaxExponent {
		return fmt.Errorf("%w: an exponent is beyond ±%d", ErrLimit, MaxExponent)
	}
	return nil
}

func cutExponent(literal []byte) (mantissa []byte, exponent int) {
	for i, c := range literal {
		if c == 'e' || c == 'E' {
			exponent, _ = strconv.Atoi(string(literal[i+1:])) // saturates when out of range
			return literal[:i], exponent
		}
	}
	return literal, 0
}

// appendNumber lays out the exact digits of a literal as ECMAScript's
// Number::toString lays out the shortest digits of a float64.
func appendNumber(dst, literal []byte) []byte {
	if isCanonical(literal) {
		return append(dst, literal...)
	}
	mantissa, exponent := cutExponent(literal)
	negative := mantissa[0] == '-'
	if negative {
		mantissa = mantissa[1:]
	}
	whole, fraction, _ := bytes.Cut(mantissa, []byte{'.'})

	// The magnitude is 0.digits × 10^point.
	digits := append(append(make([]byte, 0, 32), whole...), fraction...)
	digits = bytes.TrimLeft(digits, "0")
	point := len(digits) - len(fraction) + exponent
	digits = bytes.TrimRight(digits, "0")
	if len(digits) == 0 {
		return append(dst, '0')
	}

	if negative {
		dst = append(dst, '-')
	}
	switch {
	case point < minPlainPoint || point > maxPlainPoint:
		dst = append(appendWithPoint(dst, digits, 1), 'e')
		if point > 0 {
			dst = append(dst, '+')
		}
		return strconv.AppendInt(dst, int64(point-1), 10)
	case point <= 0:
		return append(appendZeros(append(dst, "0."...), -point), digits...)
	default:
		return appendWithPoint(dst, digits, point)
	}
}

// isCanonical recognises most of the literals that need no new layout.
func isCanonical(literal []byte) bool {
	magnitude := literal
	if literal[0] == '-' {
		magnitude = literal[1:]
	}
	point := skipDigits(magnitude, 0)
	switch {
	case point > maxPlainPoint:
		return false
	case point == len(magnitude):
		return string(literal) != "-0"
	}
	return magnitude[point] == '.' && skipDigits(magnitude, point+1) == len(magnitude) &&
		magnitude[len(magnitude)-1] != '0' && !bytes.HasPrefix(magnitude, []byte("0.000000"))
}

// appendWithPoint appends digits so that n places come before the point.
func appendWithPoint(dst, digits []byte, n int) []byte {
	if len(digits) <= n {
		return appendZeros(append(dst, digits...), n-len(digits))
	}
	dst = append(append(dst, digits[:n]...), '.')
	return append(dst, digits[n:]...)
}

func appendZeros(dst []byte, n int) []byte {
	for range n {
		dst = append(dst, '0')
	}
	return dst
}
