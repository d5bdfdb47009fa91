package strictjson

import "slices"

// A Member is part of an object that is put together from parsed values.
type Member struct {
	Name    string
	Value   Value
	Members []Member // of the object that takes the place of an absent Value

	Start, End int // of its value, once AppendObject has written it
}

// AppendObject sorts members, and appends the canonical form of their object.
func AppendObject(dst []byte, members []Member) []byte {
	slices.SortFunc(members, func(a, b Member) int { return CompareNames(a.Name, b.Name) })
	dst = append(dst, '{')
	for i := range members {
		if i > 0 {
			dst = append(dst, ',')
		}
		m := &members[i]
		dst = append(AppendQuote(dst, m.Name), ':')
		if m.Start = len(dst); m.Value.Exists() {
			dst = m.Value.AppendCanonical(dst)
		} else {
			dst = AppendObject(dst, m.Members)
		}
		m.End = len(dst)
	}
	return append(dst, '}')
}

// StringValue returns s as a value, with invalid UTF-8 replaced.
func StringValue(s string) Value {
	v, _ := Parse(Quote(s))
	return v
}
