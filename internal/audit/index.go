package audit

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"iter"
	"math"
	"os"
	"slices"
	"strings"

	"irca/internal/ahead"
)

const (
	indexVersion = 1

	// A block has about 550 records and 1,500 different values. Its filter then
	// claims one in 15,000 of the values that it lacks.
	blockBytes  = 256 << 10
	filterShift = 15
	probes      = 8

	// MinIndexed is the fewest bytes by which a log grows before Index covers them.
	MinIndexed = 64 << 10

	markBytes = 80 // of a line's end, which has its hash

	// Where the parts of an entry start, after its version.
	endAt      = 8
	linesAt    = 16
	earliestAt = 24
	latestAt   = 32
	markAt     = 40
	filterAt   = 48
	sumAt      = filterAt + 1<<filterShift/8
	entryBytes = sumAt + 8
)

// An entry describes a block: the lines of a segment that follow those of the entry before.
type entry [entryBytes]byte

func (e *entry) get(at int) int64    { return int64(binary.LittleEndian.Uint64(e[at:])) }
func (e *entry) set(at int, n int64) { binary.LittleEndian.PutUint64(e[at:], uint64(n)) }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// probe returns the next of a value's bits, given its checksum or the last state.
func probe(state uint32) (next, at uint32, bit byte) {
	next = (state^state>>15)*0x9e3779b1 + 1
	n := next >> (32 - filterShift)
	return next, filterAt + n/8, 1 << (n % 8)
}

func (e *entry) add(state uint32) {
	for range probes {
		next, at, bit := probe(state)
		e[at] |= bit
		state = next
	}
}

func (e *entry) mayHave(state uint32) bool {
	for range probes {
		next, at, bit := probe(state)
		if state = next; e[at]&bit == 0 {
			return false
		}
	}
	return true
}

// values yields each string that is a member's value in text, as it is written, up to its first quote.
func values(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for at := 1; at < len(text); {
			colon := bytes.IndexByte(text[at:], ':')
			if at += colon + 1; colon < 0 || at == len(text) {
				return
			}
			if text[at-2] != '"' || text[at] != '"' {
				continue
			}
			n := bytes.IndexByte(text[at+1:], '"')
			if n < 0 || !yield(text[at+1:at+1+n]) {
				return
			}
			at += n + 2
		}
	}
}

// valueSum returns what a filter knows a value by.
func valueSum(value string) uint32 {
	written, _, _ := bytes.Cut(appendString(nil, value, maxField)[1:], []byte(`"`))
	return checksum(written)
}

// describe returns the entry of the lines that start in p. It ends at p.start if there are none.
func describe(p piece) (*entry, error) {
	e := new(entry)
	end, lines, earliest, latest := p.start, int64(0), int64(math.MaxInt64), int64(math.MinInt64)
	var recent [256]uint32 // sums that were added, by their low byte: most values come again and again
	err := p.each(func(raw []byte, _, to int64) {
		end, lines = to, lines+1
		l, _ := parseLine(raw)
		written := l.time()
		if written.IsZero() { // every search has to meet it
			copy(e[filterAt:sumAt], bytes.Repeat([]byte{0xff}, sumAt-filterAt))
			earliest, latest = math.MinInt64, math.MaxInt64
			return
		}
		earliest, latest = min(earliest, written.Unix()), max(latest, written.Unix())
		for value := range values(l.body[len(seqPrefix)+len(timePrefix)+len(l.stamp):]) {
			if sum := checksum(value); sum == 0 || recent[byte(sum)] != sum {
				recent[byte(sum)] = sum
				e.add(sum)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	mark, err := p.segment.mark(end)
	for at, n := range map[int]int64{0: indexVersion, endAt: end, linesAt: lines, earliestAt: earliest, latestAt: latest, markAt: mark} {
		e.set(at, n)
	}
	e.set(sumAt, int64(checksum(e[:sumAt])))
	return e, err
}

// mark stands for the lines up to end, since the last one's hash covers them all.
func (s openSegment) mark(end int64) (int64, error) {
	text := make([]byte, min(end, markBytes))
	_, err := s.ReadAt(text, end-int64(len(text)))
	return int64(checksum(text)), err
}

func indexPath(dir string, number int) string {
	return strings.TrimSuffix(segmentPath(dir, number), "jsonl") + "index"
}

// A block is a piece that an index covers.
type block struct {
	piece
	lines int
	kept  bool
}

// blocks returns those of a segment's index, from its start, with what keep says of each entry.
// An index that cannot be read, is of another version or is about other lines covers nothing.
func (s openSegment) blocks(dir string, keep func(*entry) bool) (blocks []block, end int64) {
	f, err := os.Open(indexPath(dir, s.number))
	if err != nil {
		return nil, 0
	}
	defer f.Close()
	r, e, mark := borrowReader(f), new(entry), int64(0)
	defer returnReader(r)
	for {
		_, err := io.ReadFull(r, e[:])
		next := e.get(endAt)
		if err != nil || e.get(0) != indexVersion || e.get(sumAt) != int64(checksum(e[:sumAt])) || next <= end || next > s.Size() {
			break
		}
		blocks = append(blocks, block{piece{s, end, next, next}, int(e.get(linesAt)), keep(e)})
		end, mark = next, e.get(markAt)
	}
	if actual, err := s.mark(end); err != nil || actual != mark {
		return nil, 0
	}
	return blocks, end
}

// Index brings the indexes of the log or mirror in dir up to date, from a segment
// on, and returns the segment to start from next time. The log may be in use.
func Index(ctx context.Context, dir string, from int) (next int, err error) {
	numbers, err := segmentNumbers(dir)
	for i := 0; err == nil && i < len(numbers); i++ {
		least := int64(entryBytes)
		if i == len(numbers)-1 {
			least = MinIndexed
		}
		if numbers[i] >= from {
			from, err = numbers[i], indexSegment(ctx, dir, numbers[i], least)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // pruned meanwhile
		return from, fmt.Errorf("audit: index %s: %w", dir, err)
	}
	return from, nil
}

// indexSegment syncs nothing, since readers do without an entry that a crash has spoilt.
func indexSegment(ctx context.Context, dir string, number int, least int64) (err error) {
	s, err := openSegmentAt(dir, number)
	if err != nil {
		return err
	}
	defer s.Close()
	blocks, end := s.blocks(dir, func(*entry) bool { return false })
	var entries []byte
	for s.Size()-end >= least && ctx.Err() == nil {
		e, err := describe(piece{s, end, end + blockBytes, s.Size()})
		if err != nil {
			return err
		} else if e.get(endAt) == end {
			break
		}
		entries, end = append(entries, e[:]...), e.get(endAt)
	}
	if entries == nil {
		return ctx.Err()
	}
	f, err := os.OpenFile(indexPath(dir, number), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	offset := int64(len(blocks)) * entryBytes
	if err = f.Truncate(offset); err == nil {
		_, err = f.WriteAt(entries, offset)
	}
	if _, gone := os.Stat(segmentPath(dir, number)); errors.Is(gone, fs.ErrNotExist) {
		_ = os.Remove(f.Name()) // unless pruning has
	}
	return errors.Join(err, f.Close(), ctx.Err())
}

// checkIndex reports whether the entries that a search would use are those of the segment's lines.
func (s openSegment) checkIndex(dir string) (sound bool, err error) {
	var entries []entry
	blocks, _ := s.blocks(dir, func(e *entry) bool { entries = append(entries, *e); return true })
	type result struct {
		*entry
		err error
	}
	for r := range ahead.Map(slices.Values(blocks), func(b block) result {
		e, err := describe(b.piece)
		return result{e, err}
	}) {
		if r.err != nil || *r.entry != entries[0] {
			return false, r.err
		}
		entries = entries[1:]
	}
	return true, nil
}
