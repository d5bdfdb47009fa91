// Package strictjson parses JSON once, refuses what two parsers could read
// differently, and keeps every value's exact bytes.
//
// A number is its exact decimal value: 1.0 equals 1, and nothing is rounded.
package strictjson

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Limits on a JSON text. Those on numbers admit any float64 and a 13,000-bit
// integer, and keep exact arithmetic on what passes cheap.
const (
	MaxDepth        = 128  // nested arrays and objects
	MaxNumberLength = 4096 // bytes in one literal
	MaxExponent     = 999  // magnitude of the exponent as written

	maxSize = math.MaxInt32 // offsets are kept in 32 bits
)

// ErrLimit matches the error for a text that is past one of the limits.
var ErrLimit = errors.New("limit exceeded")

// A document is a valid JSON text with an index for stepping over its values.
type document struct {
	data []byte

	// extents has an entry for each string, array and object, in the order in
	// which they start. Other values are short, and are scanned again instead.
	// That keeps the index within four times the size of data.
	extents []extent
}

type extent struct {
	end int32 // offset just past the value

	// For an array or object, next is the index of the first extent after its
	// contents. For a string, it is one of the spellings.
	next int32
}

// The spellings of a string.
const (
	unescaped    = iota
	shortEscapes // only those that the canonical form has too
	otherEscapes
)

// Parse parses one JSON text. It refuses duplicate names, invalid UTF-8, lone
// surrogates, a byte order mark and trailing data. An error gives the offset,
// and quotes no name or value.
//
// The result aliases data, which must not change while it is in use.
func Parse(data []byte) (Value, error) {
	if len(data) > maxSize {
		return Value{}, errorAt(maxSize, fmt.Errorf("%w: the text is too long", ErrLimit))
	}
	if bytes.HasPrefix(data, []byte("\uFEFF")) {
		return Value{}, errorAt(0, errors.New("byte order mark; use UTF-8 without one"))
	}

	x := indexer{document: &document{data, make([]extent, 0, maxExtents(data))}}
	start := skipSpace(data, 0)
	end := x.value(start, 0)
	switch {
	case x.pastLimit != nil:
		return Value{}, x.pastLimit
	case end == invalid || !utf8.Valid(data[:end]):
		return Value{}, syntaxError(data)
	case skipSpace(data, end) < len(data):
		return Value{}, errorAt(skipSpace(data, end), errors.New("data after the end of the value"))
	}
	return Value{x.document, int32(start), int32(end), 0}, nil
}

// maxExtents bounds the size of the index, so that it is allocated once.
func maxExtents(data []byte) int {
	count := func(c byte) int { return bytes.Count(data, []byte{c}) }
	return min(count('"')/2+count('[')+count('{'), len(data)/2)
}

// syntaxError has jsontext say what is wrong with a text. It drops jsontext's
// path, which would put callers' names in logs.
func syntaxError(data []byte) error {
	_, err := jsontext.NewDecoder(bytes.NewBuffer(data)).ReadValue()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return errorAt(int(syntax.ByteOffset), syntax.Err)
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("the text is empty")
	}
	return errorAt(0, err)
}

func errorAt(offset int, err error) error {
	return fmt.Errorf("invalid JSON at byte %d: %w", offset, err)
}
