package evidence

import (
	"bytes"
	"crypto/rand"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"irca/internal/audit"
)

const (
	// A feed holds 8 MiB, which is some 15,000 records. A block takes the longest line.
	feedBlock  = 128 << 10
	feedBlocks = 64

	// feedIdle is how long a feed goes on with no reader.
	feedIdle = time.Minute
)

// A Feed holds the latest lines of all logs in the order that they arrived, for
// those who watch. It starts at the first Read, and stops when nobody reads.
// Writers copy a line and no more: readers poll, and do the decoding.
// The zero Feed is ready, and it is safe for concurrent use.
type Feed struct {
	on atomic.Bool

	mu     sync.Mutex
	run    string   // tells this start's cursors from any other's
	blocks [][]byte // of a log's name, a space and its line; only ever appended to, so readers share them
	start  int64    // how many bytes came before blocks
	idle   *time.Timer
}

// Tap returns the function to which the log with the given name gives its lines.
func (f *Feed) Tap(log string) func(line []byte) {
	return func(line []byte) {
		if f.on.Load() {
			f.add(log, line)
		}
	}
}

func (f *Feed) add(log string, line []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if n := len(f.blocks); n == 0 || len(f.blocks[n-1])+len(log)+1+len(line) > feedBlock {
		if n == feedBlocks {
			f.start, f.blocks = f.start+int64(len(f.blocks[0])), slices.Delete(f.blocks, 0, 1)
		}
		f.blocks = append(f.blocks, make([]byte, 0, feedBlock))
	}
	last := &f.blocks[len(f.blocks)-1]
	*last = append(append(append(*last, log...), ' '), line...)
}

func (f *Feed) stop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.on.Store(false)
	f.blocks = nil
}

// A Span is the part of a feed that follows a cursor.
type Span struct {
	Next    string // the cursor at its end
	Foreign bool   // the cursor was not this feed's, so the span is all that the feed holds
	Missed  bool   // the feed has dropped lines that followed the cursor

	blocks [][]byte
}

// Read returns what follows a cursor.
func (f *Feed) Read(cursor string) Span {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.idle == nil {
		f.idle = time.AfterFunc(feedIdle, f.stop)
	}
	if f.idle.Reset(feedIdle); !f.on.Swap(true) {
		f.run, f.start = rand.Text(), 0
	}
	run, digits, _ := strings.Cut(cursor, ".")
	after, err := strconv.ParseInt(digits, 10, 64)
	s := Span{Foreign: run != f.run || err != nil}
	if s.Foreign {
		after = f.start
	}
	s.Missed = after < f.start
	end := f.start
	for _, block := range f.blocks {
		read := max(after, end) - end
		if end += int64(len(block)); end > after {
			s.blocks = append(s.blocks, block[read:])
		}
	}
	s.Next = f.run + "." + strconv.FormatInt(end, 10)
	return s
}

// Entries yields the records that match filter, in the order that they arrived.
func (s Span) Entries(filter audit.Filter) iter.Seq[Entry] { return s.decoded(filter.Selector()) }

// Outlines yields the records of calls, each as its audit.Outline.
func (s Span) Outlines() iter.Seq[Entry] { return s.decoded(audit.Outline) }

func (s Span) decoded(decode func(line []byte) (audit.Record, bool)) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for _, block := range s.blocks {
			for line := range bytes.Lines(block) {
				log, line, _ := bytes.Cut(line, []byte(" "))
				if record, ok := decode(line); ok && !yield(Entry{string(log), record}) {
					return
				}
			}
		}
	}
}

// Last returns the last n records that match filter, and whether it may have left any out.
func (s Span) Last(n int, filter audit.Filter) (entries []Entry, more bool) {
	for i := range slices.Backward(s.blocks) {
		if len(entries) >= n {
			more = true
			break
		}
		entries = append(slices.Collect(Span{blocks: s.blocks[i : i+1]}.Entries(filter)), entries...)
	}
	return entries[max(len(entries)-n, 0):], more || len(entries) > n
}
