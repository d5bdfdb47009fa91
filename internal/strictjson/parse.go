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
	"sync"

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
	end  int32 // offset just past the value
	next int32 // index of the first extent after the value and its contents
}

type parser struct {
	input   bytes.Buffer // jsontext reads this type in place
	decoder jsontext.Decoder
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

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

	p := parsers.Get().(*parser)
	defer parsers.Put(p)
	p.reset(data)
	defer p.reset(nil)

	extents, err := p.index(data)
	if err != nil {
		return Value{}, err
	}
	if rest := skipSpace(data, int32(p.decoder.InputOffset())); int(rest) < len(data) {
		return Value{}, errorAt(int64(rest), errors.New("data after the end of the value"))
	}
	root, _ := (&document{data, extents}).valueAt(skipSpace(data, 0), 0)
	return root, nil
}

func (p *parser) reset(data []byte) {
	p.input = *bytes.NewBuffer(data)
	p.decoder.Reset(&p.input)
}

// index validates the first value in data and returns its extents.
func (p *parser) index(data []byte) ([]extent, error) {
	extents := make([]extent, 0, maxExtents(data))
	var open [MaxDepth]int32 // the extents of the enclosing arrays and objects
	depth := 0
	for {
		before := p.decoder.InputOffset()
		token, err := p.decoder.ReadToken()
		if err != nil {
			return nil, syntaxError(err, before)
		}
		end, count := int32(p.decoder.InputOffset()), int32(len(extents))

		switch token.Kind() {
		case '"':
			extents = append(extents, extent{end, count + 1})
		case '[', '{':
			if depth == MaxDepth {
				return nil, errorAt(int64(end-1), fmt.Errorf("%w: more than %d levels of nesting", ErrLimit, MaxDepth))
			}
			open[depth] = count
			depth++
			extents = append(extents, extent{})
		case ']', '}':
			depth--
			extents[open[depth]] = extent{end, count}
		case '0':
			start := skipSeparator(data, int32(before))
			if err := checkNumber(data[start:end]); err != nil {
				return nil, errorAt(int64(start), err)
			}
		}
		if depth == 0 {
			return extents, nil
		}
	}
}

// maxExtents bounds the size of the index, so that it is allocated once.
func maxExtents(data []byte) int {
	count := func(c byte) int { return bytes.Count(data, []byte{c}) }
	return min(count('"')/2+count('[')+count('{'), len(data)/2)
}

// syntaxError drops jsontext's path, which would put callers' names in logs.
func syntaxError(err error, offset int64) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return errorAt(syntax.ByteOffset, syntax.Err)
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("the text is empty")
	}
	return errorAt(offset, err)
}

func errorAt(offset int64, err error) error {
	return fmt.Errorf("invalid JSON at byte %d: %w", offset, err)
}
