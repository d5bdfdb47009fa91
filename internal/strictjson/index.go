package strictjson

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"math/bits"
)

// invalid takes the place of the offset at which a value ends.
const invalid = -1

// An indexer validates a text, all but its UTF-8, and fills in its extents.
// Its methods take the offset of a value and return the offset just past it.
// FuzzParse holds it to jsontext's verdicts, at about twice jsontext's speed.
type indexer struct {
	*document
	pastLimit error
}

// at returns the byte at i, or one that fits nowhere.
func at(data []byte, i int) byte {
	if uint(i) < uint(len(data)) {
		return data[i]
	}
	return 0
}

func (x *indexer) value(i, depth int) int {
	switch c := at(x.data, i); kinds[c] {
	case String:
		return x.string(i)
	case Number:
		return x.number(i)
	case Array, Object:
		if depth == MaxDepth {
			x.pastLimit = errorAt(i, fmt.Errorf("%w: more than %d levels of nesting", ErrLimit, MaxDepth))
			return invalid
		}
		x.extents = append(x.extents, extent{})
		if c == '[' {
			return x.array(i, depth+1)
		}
		return x.object(i, depth+1)
	}
	for _, word := range [...]string{"null", "true", "false"} {
		if end := i + len(word); end <= len(x.data) && string(x.data[i:end]) == word {
			return end
		}
	}
	return invalid
}

func (x *indexer) string(i int) int {
	data, spelling := x.data, int32(unescaped)
	for i++; ; {
		for i = skipPlain(data, i); at(data, i) == '\\'; {
			if c := at(data, i+1); shortEscape[c] != 0 && c != '/' {
				i, spelling = i+2, max(spelling, shortEscapes)
			} else {
				_, i = unescape(data, i)
				spelling = otherEscapes
			}
		}
		switch c := at(data, i); {
		case c == '"':
			x.extents = append(x.extents, extent{int32(i + 1), spelling})
			return i + 1
		case c < ' ':
			return invalid
		}
	}
}

func (x *indexer) number(start int) int {
	data, i := x.data, start
	if data[i] == '-' {
		i++
	}
	if at(data, i) == '0' {
		i++
	} else {
		i = someDigits(data, i)
	}
	if at(data, i) == '.' {
		i = someDigits(data, i+1)
	}
	hasExponent := at(data, i)|0x20 == 'e'
	if hasExponent {
		if i++; at(data, i) == '+' || at(data, i) == '-' {
			i++
		}
		i = someDigits(data, i)
	}
	if i != invalid && (hasExponent || i-start > MaxNumberLength) {
		if err := checkNumber(data[start:i]); err != nil {
			x.pastLimit = errorAt(start, err)
			return invalid
		}
	}
	return i
}

func someDigits(data []byte, i int) int {
	if end := skipDigits(data, i); end > i {
		return end
	}
	return invalid
}

func skipDigits(data []byte, i int) int {
	for i < len(data) && data[i]-'0' <= 9 {
		i++
	}
	return i
}

func (x *indexer) array(start, depth int) int {
	data, own := x.data, len(x.extents)-1
	i := skipSpace(data, start+1)
	for more := at(data, i) != ']'; more; {
		if i = x.value(i, depth); i == invalid {
			return invalid
		}
		i, more = skipComma(data, i)
	}
	if at(data, i) != ']' {
		return invalid
	}
	x.extents[own] = extent{int32(i + 1), int32(len(x.extents))}
	return i + 1
}

func (x *indexer) object(start, depth int) int {
	data, own := x.data, len(x.extents)-1
	var seen, twice uint64 // a bit for each name, by a rough hash
	members := 0
	i := skipSpace(data, start+1)
	for more := at(data, i) != '}'; more; members++ {
		if at(data, i) != '"' {
			return invalid
		}
		end := x.string(i)
		if end == invalid {
			return invalid
		}
		bit := uint64(1) << ((uint(end-i)*11 + uint(data[i+1])*5 + uint(data[end-2])) % 64)
		if x.extents[len(x.extents)-1].next != unescaped {
			bit = ^uint64(0)
		}
		seen, twice = seen|bit, twice|seen&bit
		if i = skipSpace(data, end); at(data, i) != ':' {
			return invalid
		}
		if i = x.value(skipSpace(data, i+1), depth); i == invalid {
			return invalid
		}
		i, more = skipComma(data, i)
	}
	if at(data, i) != '}' {
		return invalid
	}
	x.extents[own] = extent{int32(i + 1), int32(len(x.extents))}
	if twice != 0 && repeatsName(Value{x.document, int32(start), int32(i + 1), int32(own)}, members) {
		return invalid
	}
	return i + 1
}

// skipComma returns the offset of what follows a value and its comma, and whether there is a comma.
func skipComma(data []byte, i int) (next int, found bool) {
	if i = skipSpace(data, i); at(data, i) != ',' {
		return i, false
	}
	return skipSpace(data, i+1), true
}

var nameSeed = maphash.MakeSeed()

// repeatsName puts an object's names in a hash table, which a map would need copies of them for.
func repeatsName(object Value, members int) bool {
	type slot struct {
		hash          uint32
		offset, index int32 // of the name; no name is at offset 0
	}
	size := 2 << bits.Len(uint(members))
	table := make([]slot, 32)
	if size > len(table) {
		table = make([]slot, size)
	}
	for c := object.contents(Object); c.more(); {
		added := slot{offset: int32(c.offset), index: c.index}
		name, _ := c.member()
		added.hash = uint32(maphash.Bytes(nameSeed, name))
		i := int(added.hash) & (size - 1)
		for ; table[i].offset != 0; i = (i + 1) & (size - 1) {
			if s := table[i]; s.hash == added.hash && bytes.Equal(name, c.doc.unquoted(int(s.offset), c.doc.extents[s.index])) {
				return true
			}
		}
		table[i] = added
	}
	return false
}
