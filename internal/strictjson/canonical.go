package strictjson

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// AppendCanonical appends the canonical form of v: RFC 8785, except that a
// number keeps its exact decimal value. An absent value appends nothing.
func (v Value) AppendCanonical(dst []byte) []byte {
	switch v.Kind() {
	case Number:
		return appendNumber(dst, v.Raw())
	case String:
		if bytes.IndexByte(v.Raw(), '\\') >= 0 {
			return AppendQuote(dst, v.unquoted())
		}
	case Array:
		return v.appendArray(dst)
	case Object:
		return v.appendObject(dst)
	}
	return append(dst, v.Raw()...)
}

func (v Value) appendArray(dst []byte) []byte {
	dst = append(dst, '[')
	first := len(dst)
	c := v.contents(Array)
	for element := c.next(); element.Exists(); element = c.next() {
		if len(dst) > first {
			dst = append(dst, ',')
		}
		dst = element.AppendCanonical(dst)
	}
	return append(dst, ']')
}

func (v Value) appendObject(dst []byte) []byte {
	type member struct {
		name  []byte
		value Value
	}
	members := make([]member, 0, 8)
	c := v.contents(Object)
	for key := c.next(); key.Exists(); key = c.next() {
		members = append(members, member{key.unquoted(), c.next()})
	}
	slices.SortFunc(members, func(a, b member) int { return CompareNames(a.name, b.name) })

	dst = append(dst, '{')
	for i, m := range members {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(AppendQuote(dst, m.name), ':')
		dst = m.value.AppendCanonical(dst)
	}
	return append(dst, '}')
}

// CompareNames orders valid UTF-8 names as the canonical form does: by their
// UTF-16 code units.
func CompareNames[Text []byte | string](a, b Text) int {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return cmp.Compare(utf16Rank(a[i]), utf16Rank(b[i]))
		}
	}
	return cmp.Compare(len(a), len(b))
}

// utf16Rank corrects the one way in which byte order differs from UTF-16
// order: U+E000 to U+FFFF, which start with these two bytes, sort last.
func utf16Rank(c byte) int {
	if c == 0xEE || c == 0xEF {
		return int(c) + 0x100
	}
	return int(c)
}

// Quote returns s as a canonical JSON string, with invalid UTF-8 replaced.
func Quote(s string) []byte { return AppendQuote(make([]byte, 0, len(s)+2), s) }

// AppendQuote is Quote, appending to dst.
func AppendQuote[Text []byte | string](dst []byte, text Text) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // the error only reports a replacement
	return dst
}
