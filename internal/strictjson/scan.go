package strictjson

// Everything here reads text that Parse has validated.

// valueAt returns the value that starts at an offset, given the index of the
// first extent from there on, and the index of the first extent after it.
func (d *document) valueAt(start, index int32) (Value, int32) {
	if c := d.data[start]; c == '"' || c == '[' || c == '{' {
		e := d.extents[index]
		return Value{d, start, e.end, index}, e.next
	}
	end := start + 1
	for int(end) < len(d.data) && !endsLiteral(d.data[end]) {
		end++
	}
	return Value{d, start, end, index}, index
}

// A cursor steps through the contents of an array or object. In an object,
// names and values alternate.
type cursor struct {
	doc           *document
	offset, index int32
}

// contents returns a cursor, which is empty unless v is of the given kind.
func (v Value) contents(kind Kind) cursor {
	if v.Kind() != kind {
		return cursor{}
	}
	return cursor{v.doc, v.start + 1, v.index + 1}
}

// next returns the next value, which is absent at the end.
func (c *cursor) next() (v Value) {
	if c.doc == nil {
		return Value{}
	}
	start := skipSeparator(c.doc.data, c.offset)
	if b := c.doc.data[start]; b == ']' || b == '}' {
		return Value{}
	}
	v, c.index = c.doc.valueAt(start, c.index)
	c.offset = v.end
	return v
}

func skipSpace(data []byte, i int32) int32 {
	for int(i) < len(data) && isSpace(data[i]) {
		i++
	}
	return i
}

func skipSeparator(data []byte, i int32) int32 {
	for isSpace(data[i]) || data[i] == ',' || data[i] == ':' {
		i++
	}
	return i
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

func endsLiteral(c byte) bool { return c == ',' || c == ']' || c == '}' || isSpace(c) }
