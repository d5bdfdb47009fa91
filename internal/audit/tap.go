package audit

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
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
	return func(raw []byte) (Record, bool) {
		if l, ok := parseLine(raw); !ok || f.lacks(terms, raw) || f.excludes(l) {
			return Record{}, false
		}
		var r Record
		err := json.Unmarshal(raw, &r)
		return r, err == nil
	}
}

// Outline decodes of a tapped line only what counting calls needs, which is several times quicker.
func Outline(raw []byte) (Record, bool) {
	l, ok := parseLine(raw)
	if !ok || !slices.ContainsFunc([]Event{Dispatched, Completed, Repeated, Refused}, l.is) {
		return Record{}, false
	}
	r := Record{Time: l.time(), Event: Event(l.event), ID: textOf(raw, `"id":"`), Caller: textOf(raw, `caller":"`), Capability: textOf(raw, `capability":"`)}
	switch r.Event {
	case Refused: // which are few, and have a count
		return Filter{}.Selector()(raw)
	case Completed:
		r.Outcome = textOf(raw, `outcome":"`)
	default:
		r.Channel = textOf(raw, `channel":"`)
	}
	return r, true
}

// textOf returns the string that follows start. Quotes in strings are escaped, so only a
// member's name can match. A search is quicker if it does not begin with a quote.
func textOf(raw []byte, start string) string {
	i := bytes.Index(raw, []byte(start))
	if i < 0 {
		return ""
	}
	quoted := raw[i+len(start)-1:]
	if text, _, _ := bytes.Cut(quoted[1:], []byte(`"`)); bytes.IndexByte(text, '\\') < 0 {
		return string(text)
	}
	token, _ := jsontext.NewDecoder(bytes.NewBuffer(quoted)).ReadToken() // a tapped line is valid JSON
	return token.String()
}

// lacks reports whether a line, sound or not, lacks a value that f asks for.
func (f *Filter) lacks(terms []term, raw []byte) bool {
	return slices.ContainsFunc(terms, func(t term) bool { return !t.in(raw) }) || f.AnyID != nil && !hasID(raw, f.AnyID)
}

// excludes reports whether a line is of another event or time than f asks for.
func (f *Filter) excludes(l line) bool {
	return l.is(checkpointEvent) || f.Events != nil && !slices.ContainsFunc(f.Events, l.is) || !f.spans(l.time())
}
