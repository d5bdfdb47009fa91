package search

import (
	"iter"
	"slices"
	"sync/atomic"

	"irca/gateway/search/vector"
)

// A Shelf indexes one node's documents. It holds no statistic that a score depends on,
// since those must come from what one caller sees. It is safe for concurrent use.
type Shelf struct {
	docs     []*Document
	rows     []row // the documents' facets, in order
	postings map[term][]posting
	passages []*Passage // one for each row, then the operator's examples
	examples []int32    // the row of each of those examples

	embedded atomic.Pointer[embedded]
}

// A row is what a scan reads of a facet, kept together for the CPU's cache.
type row struct {
	doc    int32
	facet  int32
	length float32
	credit float32
}

type posting struct {
	row   int32
	count float32
}

// embedded is a shelf's vectors as one version of a table had them.
type embedded struct {
	table   *vector.Table
	version uint64
	vectors []vector.Vector // of each passage
	missing int
}

// NewShelf indexes docs. Of equal scores, the earlier document's is first.
func NewShelf(docs []*Document) *Shelf {
	s := &Shelf{docs: docs, postings: map[term][]posting{}}
	var examples []*Passage
	for i, d := range docs {
		for e := len(d.facets); e < len(d.passages); e++ {
			examples, s.examples = append(examples, &d.passages[e]), append(s.examples, int32(len(s.rows)))
		}
		for j, f := range d.facets {
			for k, t := range f.terms {
				s.postings[t] = append(s.postings[t], posting{int32(len(s.rows)), float32(f.counts[k])})
			}
			s.rows = append(s.rows, row{int32(i), int32(j), float32(f.length), f.credit})
			s.passages = append(s.passages, &d.passages[j])
		}
	}
	s.passages = append(s.passages, examples...)
	return s
}

// Holds reports whether s was made from these documents.
func (s *Shelf) Holds(docs []*Document) bool { return slices.Equal(s.docs, docs) }

// Passages returns the texts to embed, which must not be changed.
func (s *Shelf) Passages() []*Passage { return s.passages }

// Missing counts the passages that have no vector in table.
func (s *Shelf) Missing(table *vector.Table) int { return s.in(table).missing }

// Unembedded yields those passages.
func (s *Shelf) Unembedded(table *vector.Table) iter.Seq[*Passage] {
	return func(yield func(*Passage) bool) {
		for i, v := range s.in(table).vectors {
			if v.Missing() && !yield(s.passages[i]) {
				return
			}
		}
	}
}

// in looks up only what was missing, and only if the table has grown since.
func (s *Shelf) in(table *vector.Table) *embedded {
	last, version := s.embedded.Load(), table.Version()
	known := last != nil && last.table == table
	if known && (last.missing == 0 || last.version == version) {
		return last
	}
	next := &embedded{table: table, version: version}
	if known {
		next.vectors = last.vectors
	} else {
		next.vectors = make([]vector.Vector, len(s.passages))
	}
	for i, v := range next.vectors {
		if !v.Missing() {
			continue
		}
		if v = table.Get(s.passages[i].Key); v.Missing() {
			next.missing++
			continue
		}
		if known { // searches are reading it
			next.vectors, known = slices.Clone(next.vectors), false
		}
		next.vectors[i] = v
	}
	s.embedded.Store(next)
	return next
}

// A View is the part of a shelf that one caller sees. It never changes.
type View struct {
	shelf   *Shelf
	visible []bool // of each row
	rows    int    // that are visible
	length  int    // of those together
}

// View returns the view of the documents for which visible is true.
func (s *Shelf) View(visible []bool) *View {
	v := &View{shelf: s, visible: make([]bool, len(s.rows))}
	for i, r := range s.rows {
		if visible[r.doc] {
			v.visible[i] = true
			v.rows++
			v.length += int(r.length)
		}
	}
	return v
}

// holders counts the visible rows among postings.
func (v *View) holders(postings []posting) (count int) {
	if v.rows == len(v.visible) {
		return len(postings)
	}
	for _, p := range postings {
		if v.visible[p.row] {
			count++
		}
	}
	return count
}
