package audit

import (
	"bytes"
	"iter"
	"slices"
	"time"

	"irca/internal/ahead"
)

// A Filter selects the records that match all of its fields that are set.
type Filter struct {
	Caller       string
	ID           string          // matches ID, DET or TraceID
	AnyID        map[string]bool // has ID, DET, TraceID, Parent, Key or ApprovalID, in hexadecimal
	Events       []Event
	Capability   string
	SchemaDigest string
	Since, Until time.Time // Since <= Time < Until
}

// Records yields the records in dir that match f, in the order stored. It does
// not verify them. A line that it cannot decode is yielded as a *Damage, and the
// caller may go on past it.
func Records(dir string, f Filter) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		s, err := openSnapshot(dir)
		if err != nil {
			yield(Record{}, err)
			return
		}
		defer s.close()
		search := newSearch(dir, f)
		for found := range ahead.Map(search.jobs(s), search.scan) {
			if !search.decode(found, yield) {
				return
			}
		}
	}
}

func (f *Filter) spans(t time.Time) bool {
	return !t.Before(f.Since) && (f.Until.IsZero() || t.Before(f.Until))
}

func hasID(raw []byte, ids map[string]bool) bool {
	for value := range values(raw) {
		if !ids[string(value)] {
			continue
		}
		for _, name := range [...]string{"id", "det", "trace_id", "parent", "key", "approval_id"} {
			if bytes.Contains(raw, []byte(`,"`+name+`":"`+string(value)+`"`)) {
				return true
			}
		}
	}
	return false
}

// A term is a value, as a log writes it, and the fields that it may be in. A
// value has one encoding and quotes in strings are escaped, so a match in the
// bytes of a line is a match in the record.
type term struct {
	text    []byte   // the value without its first quote, a byte too common to search by
	members [][]byte // name and value
}

func (f *Filter) terms() []term {
	var terms []term
	add := func(value string, names ...string) {
		if value == "" {
			return
		}
		t := term{text: appendString(nil, value, maxField)[1:]}
		for _, name := range names {
			t.members = append(t.members, appendField(nil, `,"`+name+`":`, value))
		}
		terms = append(terms, t)
	}
	add(f.ID, "id", "det", "trace_id")
	add(f.SchemaDigest, "schema_digest")
	add(f.Capability, "capability")
	add(f.Caller, "caller")
	return terms
}

func (t *term) in(raw []byte) bool {
	return bytes.Contains(raw, t.text) && slices.ContainsFunc(t.members, func(m []byte) bool { return bytes.Contains(raw, m) })
}
