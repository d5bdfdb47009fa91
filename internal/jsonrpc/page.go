package jsonrpc

import (
	"errors"

	"github.com/go-json-experiment/json/jsontext"
)

// ScanPage reads the result of an MCP list method, which has its entries in the
// given member. The cursor and _meta are nil if there is none, and all alias result.
// It is as lenient as Scan, so that each entry can be parsed strictly on its own.
func ScanPage(result []byte, member string) (entries []jsontext.Value, cursor, meta []byte, err error) {
	s := newScanner(result)
	defer s.release()
	take := func(value *[]byte) bool {
		var at Span
		ok := s.value(&at)
		*value = result[at.Start:at.End:at.End]
		return ok
	}
	if s.PeekKind() != '{' || !s.object(new(Span), func(name []byte) bool {
		switch string(name) {
		case "_meta":
			return take(&meta)
		case "nextCursor":
			if cursor = nil; s.PeekKind() == '"' { // an empty string is a cursor too
				return take(&cursor)
			}
		case member:
			if entries = nil; s.PeekKind() != 'n' {
				return s.array(func() bool {
					entries = append(entries, nil)
					return take((*[]byte)(&entries[len(entries)-1]))
				})
			}
		}
		return s.skip()
	}) {
		return nil, nil, nil, errors.New("it is not a JSON object with an array of " + member)
	}
	return entries, cursor, meta, nil
}

// array has element consume each element. It fails at any other kind of value.
func (s *scanner) array(element func() bool) bool {
	if open, _ := s.ReadToken(); open.Kind() != '[' {
		return false
	}
	for s.PeekKind() != ']' {
		if !element() {
			return false
		}
	}
	_, err := s.ReadToken()
	return err == nil
}
