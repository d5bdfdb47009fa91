package strictjson

// Everything here reads text that Parse has validated.

// A cursor steps through the contents of an array or object. In an object,
// names and values alternate.
type cursor struct {
	doc    *document
	offset int   // of the next value, or of the closing bracket
	index  int32 // of the first extent from there on
}

// contents returns a cursor, which is empty unless v is of the given kind.
func (v Value) contents(kind Kind) cursor {
	if v.Kind() != kind {
		return cursor{}
	}
	return cursor{v.doc, skipSeparator(v.doc.data, int(v.start)+1), v.index + 1}
}

func (c *cursor) more() bool { return c.doc != nil && kinds[c.doc.data[c.offset]] != Absent }

// next returns the next value, of which there must be one.
func (c *cursor) next() Value {
	data, start, index := c.doc.data, c.offset, c.index
	end := start + 1
	switch kinds[data[start]] {
	case String:
		end, c.index = int(c.doc.extents[index].end), index+1
	case Array, Object:
		e := c.doc.extents[index]
		end, c.index = int(e.end), e.next
	default:
		for !endsLiteral[data[end]] {
			end++
		}
	}
	c.offset = skipSeparator(data, end)
	return Value{c.doc, int32(start), int32(end), index}
}

// member returns the next two values of an object, with the name decoded.
func (c *cursor) member() (name []byte, value Value) {
	e := c.doc.extents[c.index]
	name = c.doc.unquoted(c.offset, e)
	c.offset, c.index = skipSeparator(c.doc.data, int(e.end)), c.index+1
	return name, c.next()
}

// unquoted decodes the string at an offset, in place unless it has escapes.
func (d *document) unquoted(start int, e extent) []byte {
	if e.next == unescaped {
		return d.data[start+1 : e.end-1 : e.end-1]
	}
	return decode(d.data[start+1 : e.end])
}

var (
	isSpace     = [256]bool{' ': true, '\n': true, '\r': true, '\t': true}
	isSeparator = [256]bool{' ': true, '\n': true, '\r': true, '\t': true, ',': true, ':': true}
	endsLiteral = [256]bool{' ': true, '\n': true, '\r': true, '\t': true, ',': true, ']': true, '}': true}
)

func skipSpace(data []byte, i int) int {
	for i < len(data) && isSpace[data[i]] {
		i++
	}
	return i
}

func skipSeparator(data []byte, i int) int {
	for isSeparator[data[i]] {
		i++
	}
	return i
}
