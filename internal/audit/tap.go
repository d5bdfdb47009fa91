package audit

import (
	"slices"

	"github.com/go-json-experiment/json"
)

// Tap has tap given the line of each later record, in order. Appends wait for
// tap, and the line is valid only until it returns.
func (l *Log) Tap(tap func(line []byte)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tap = tap
}

// Selector returns a function that decodes a tapped line, if it is a record that matches f.
func (f Filter) Selector() func(line []byte) (Record, bool) {
	terms := f.terms()
	return func(raw []byte) (r Record, ok bool) {
		l, ok := parseLine(raw)
		ok = ok && !f.lacks(terms, raw) && !f.excludes(l) && json.Unmarshal(raw, &r) == nil
		return r, ok
	}
}

// lacks reports whether a line, sound or not, lacks a value that f asks for.
func (f *Filter) lacks(terms []term, raw []byte) bool {
	return slices.ContainsFunc(terms, func(t term) bool { return !t.in(raw) }) || f.AnyID != nil && !hasID(raw, f.AnyID)
}

// excludes reports whether a line is of another event or time than f asks for.
func (f *Filter) excludes(l line) bool {
	return l.is(checkpointEvent) || f.Events != nil && !slices.ContainsFunc(f.Events, l.is) || !f.spans(l.time())
}
