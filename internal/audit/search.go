package audit

import (
	"bytes"
	"iter"
	"slices"

	"github.com/go-json-experiment/json"
)

const (
	scanBytes = 1 << 20 // of one job, where there is no index

	// runBytes is about all that a search holds between two records. A merge has one for each log.
	runBytes = 8 << 10
)

// A search finds the places of a filter's lines on all cores, and then reads and decodes them in order.
type search struct {
	Filter
	dir   string
	terms []term
	needs [][]uint32 // a block has to have one value of each

	number, line int // how far decode has come
	text         []byte
}

func newSearch(dir string, f Filter) *search {
	s := &search{Filter: f, dir: dir, terms: f.terms()}
	for _, value := range []string{f.ID, f.SchemaDigest, f.Capability, f.Caller} {
		if value != "" {
			s.needs = append(s.needs, []uint32{valueSum(value)})
		}
	}
	var events, ids []uint32
	for _, event := range f.Events {
		events = append(events, valueSum(string(event)))
	}
	for id := range f.AnyID {
		ids = append(ids, checksum([]byte(id)))
	}
	for _, sums := range [][]uint32{events, ids} {
		if sums != nil {
			s.needs = append(s.needs, sums)
		}
	}
	return s
}

func (s *search) mayMatch(e *entry) bool {
	return e.get(latestAt) >= s.Since.Unix() && (s.Until.IsZero() || e.get(earliestAt) <= s.Until.Unix()) &&
		!slices.ContainsFunc(s.needs, func(sums []uint32) bool { return !slices.ContainsFunc(sums, e.mayHave) })
}

// A job is a piece to scan, and how many lines were passed over just before it.
type job struct {
	piece
	skipped int
}

func (s *search) jobs(log *snapshot) iter.Seq[job] {
	return func(yield func(job) bool) {
		for _, segment := range log.segments {
			blocks, end := segment.blocks(s.dir, s.mayMatch)
			skipped := 0
			for _, b := range blocks {
				if !b.kept {
					skipped += b.lines
				} else if j := (job{b.piece, skipped}); yield(j) {
					skipped = 0
				} else {
					return
				}
			}
			for ; end < segment.Size(); end, skipped = end+scanBytes, 0 {
				if !yield(job{piece{segment, end, end + scanBytes, segment.Size()}, skipped}) {
					return
				}
			}
		}
	}
}

// A run is adjacent lines that match, or with no length one that does not parse.
type run struct {
	from, to int64
	line     int // how many of its job's came before it
}

type findings struct {
	job
	runs  []run
	lines int
	err   error
}

func (s *search) scan(j job) findings {
	f := findings{job: j}
	f.err = j.each(func(raw []byte, from, to int64) {
		if f.lines++; s.lacks(s.terms, raw) {
			return
		}
		l, ok := parseLine(raw)
		switch n := len(f.runs); {
		case !ok:
			f.runs = append(f.runs, run{from, from, f.lines - 1})
		case s.excludes(l):
		case n > 0 && f.runs[n-1].to == from && to-f.runs[n-1].from <= runBytes:
			f.runs[n-1].to = to
		default:
			f.runs = append(f.runs, run{from, to, f.lines - 1})
		}
	})
	return f
}

func (s *search) decode(f findings, yield func(Record, error) bool) bool {
	if f.segment.number != s.number {
		s.number, s.line = f.segment.number, 0
	}
	first := s.line + f.skipped + 1
	s.line += f.skipped + f.lines
	damage := func(n int, raw []byte) bool {
		l, _ := parseLine(raw)
		return yield(Record{}, &Damage{File: segmentPath(s.dir, s.number), Line: n, Seq: l.seq, Problem: "the line is not a record"})
	}
	var record Record
	for _, r := range f.runs {
		n := first + r.line
		if r.from == r.to && !damage(n, nil) {
			return false
		}
		s.text = slices.Grow(s.text[:0], int(r.to-r.from))[:r.to-r.from]
		if _, err := f.segment.ReadAt(s.text, r.from); err != nil {
			f.err = err
			break
		}
		for raw := range bytes.Lines(s.text) {
			record = Record{}
			if err := json.Unmarshal(raw, &record); err != nil && !damage(n, raw) || err == nil && !yield(record, nil) {
				return false
			}
			n++
		}
	}
	if f.err != nil {
		yield(Record{}, f.err)
	}
	return f.err == nil
}
