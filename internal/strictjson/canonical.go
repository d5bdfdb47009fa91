package strictjson

import (
	"cmp"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// AppendCanonical appends the canonical form of v: RFC 8785, except that a
// number keeps its exact decimal value. An absent value appends nothing.
func (v Value) AppendCanonical(dst []byte) []byte {
	switch v.Kind() {
	case Number:
		return appendNumber(dst, v.Raw())
	case String:
		if v.doc.extents[v.index].next == otherEscapes {
			return appendRespelt(dst, v.Raw())
		}
	case Array:
		return v.appendArray(dst)
	case Object:
		return v.appendObject(dst)
	}
	return append(dst, v.Raw()...)
}

// appendRespelt appends a quoted string with only the escapes that it needs.
func appendRespelt(dst, quoted []byte) []byte {
	for i := 0; ; {
		next := skipPlain(quoted, i+1)
		dst = append(dst, quoted[i:next]...)
		for i = next; quoted[i] == '\\'; i = next {
			var r rune
			if r, next = unescape(quoted, i); r >= ' ' && r != '"' && r != '\\' {
				dst = utf8.AppendRune(dst, r)
			} else if quoted[i+1] != 'u' {
				dst = append(dst, '\\', quoted[i+1])
			} else {
				escaped := AppendQuote(make([]byte, 0, 8), []byte{byte(r)})
				dst = append(dst, escaped[1:len(escaped)-1]...)
			}
		}
		if i == len(quoted)-1 {
			return append(dst, '"')
		}
	}
}

func (v Value) appendArray(dst []byte) []byte {
	dst = append(dst, '[')
	first := len(dst)
	for c := v.contents(Array); c.more(); {
		if len(dst) > first {
			dst = append(dst, ',')
		}
		dst = c.next().AppendCanonical(dst)
	}
	return append(dst, ']')
}

func (v Value) appendObject(dst []byte) []byte {
	// A member is kept small, and free of pointers, since sorting moves it about.
	type member struct {
		prefix        uint64 // of its name, which nearly always decides the order
		offset, index int32
	}
	members := make([]member, 0, 16)
	for c := v.contents(Object); c.more(); {
		at := c
		name, _ := c.member()
		members = append(members, member{namePrefix(name), int32(at.offset), at.index})
	}
	at := func(m member) *cursor { return &cursor{v.doc, int(m.offset), m.index} }
	slices.SortFunc(members, func(a, b member) int {
		if a.prefix != b.prefix {
			return cmp.Compare(a.prefix, b.prefix)
		}
		return CompareNames(at(a).next().Bytes(), at(b).next().Bytes())
	})

	dst = append(dst, '{')
	for i, m := range members {
		if i > 0 {
			dst = append(dst, ',')
		}
		c := at(m)
		dst = append(c.next().AppendCanonical(dst), ':')
		dst = c.next().AppendCanonical(dst)
	}
	return append(dst, '}')
}

// namePrefix returns a number that orders names as far as their first bytes do.
func namePrefix(name []byte) (prefix uint64) {
	for i, c := range name[:min(len(name), 7)] {
		prefix |= uint64(utf16Rank(c)) << (54 - 9*i)
	}
	return prefix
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
