package audit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A segment is one file of a log.
type segment struct {
	number   int
	size     int64
	modified time.Time
	first    uint64    // of its first line; 0 if that does not parse
	started  time.Time // likewise
}

func segmentName(number int) string { return fmt.Sprintf("%08d.jsonl", number) }

func segmentPath(dir string, number int) string { return filepath.Join(dir, segmentName(number)) }

// segmentNumbers lists the segments in dir, oldest first.
func segmentNumbers(dir string) ([]int, error) {
	entries, err := os.ReadDir(dir)
	var numbers []int
	for _, e := range entries {
		if n, _ := strconv.Atoi(strings.TrimSuffix(e.Name(), ".jsonl")); n > 0 && e.Name() == segmentName(n) {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// loadSegments describes the segments in dir from their first lines.
func loadSegments(dir string) ([]segment, error) {
	numbers, err := segmentNumbers(dir)
	if err != nil {
		return nil, err
	}
	segments := make([]segment, len(numbers))
	for i, n := range numbers {
		info, err := os.Stat(segmentPath(dir, n))
		if err != nil {
			return nil, err
		}
		l, err := firstLine(segmentPath(dir, n))
		if err != nil {
			return nil, err
		}
		segments[i] = segment{n, info.Size(), info.ModTime(), l.seq, l.time()}
	}
	return segments, nil
}

// firstLine returns the zero line if the file does not start with one.
func firstLine(path string) (line, error) {
	for raw, err := range linesFrom(path, 0) {
		l, _ := parseLine(bytes.Clone(raw))
		return l, err
	}
	return line{}, nil
}

// wholeLinesSize returns the size of a file without its unfinished last line.
func wholeLinesSize(path string) (int64, error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	end, err := f.Seek(0, io.SeekEnd)
	window := make([]byte, 4<<10)
	for end > 0 && err == nil {
		start := max(end-int64(len(window)), 0)
		_, err = f.ReadAt(window[:end-start], start)
		if i := bytes.LastIndexByte(window[:end-start], '\n'); i >= 0 {
			return start + int64(i) + 1, err
		}
		end = start
	}
	return 0, err
}

// linesFrom yields the lines of a segment, from seq or a little before it.
func linesFrom(path string, seq uint64) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		f, err := os.Open(path)
		if err != nil {
			yield(nil, err)
			return
		}
		defer f.Close()
		offset, err := seek(f, seq)
		if err != nil {
			yield(nil, err)
			return
		}
		r := borrowReader(io.NewSectionReader(f, offset, math.MaxInt64))
		defer returnReader(r)
		readLines(r)(yield)
	}
}

// seek bisects f for the start of a line that is not after seq. What it cannot
// parse sends it towards the start of the file, which costs only time.
func seek(f *os.File, seq uint64) (int64, error) {
	high, err := f.Seek(0, io.SeekEnd)
	if err != nil || seq == 0 {
		return 0, err
	}
	var low int64
	window := make([]byte, 4<<10)
	for high-low > int64(len(window)) {
		middle := low + (high-low)/2
		n, err := f.ReadAt(window, middle)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		start := bytes.IndexByte(window[:n], '\n') + 1
		end := start + bytes.IndexByte(window[start:n], '\n') + 1
		if l, ok := parseLine(window[start:end]); ok && l.seq <= seq {
			low = middle + int64(start)
		} else {
			high = middle
		}
	}
	return low, nil
}

// Defaults for what a log or a mirror keeps.
const (
	DefaultRetention = 90 * 24 * time.Hour
	DefaultMaxBytes  = 1 << 30
)

const (
	// A segment spans this share of each limit, and so does a step of pruning.
	segmentsPerLimit = 64
	minSegmentBytes  = 4 << 10
	maxSegmentBytes  = 16 << 20 // bounds what Open reads
)

// Limits says what a mirror keeps. The fields mean what they do in Config.
type Limits struct {
	Retention time.Duration
	MaxBytes  int64
	Now       func() time.Time
}

func (l *Limits) setDefaults() error {
	if l.Retention < 0 || l.MaxBytes < 0 {
		return errors.New("audit: the retention and the size limit cannot be negative")
	}
	l.Retention = cmp.Or(l.Retention, DefaultRetention)
	l.MaxBytes = cmp.Or(l.MaxBytes, DefaultMaxBytes)
	if l.Now == nil {
		l.Now = time.Now
	}
	return nil
}

func (l *Limits) segmentBytes() int64 {
	return min(max(l.MaxBytes/segmentsPerLimit, minSegmentBytes), maxSegmentBytes)
}

// full reports whether s should end at time t.
func (l *Limits) full(s segment, t time.Time) bool {
	return s.size >= l.segmentBytes() || t.Sub(s.started) >= l.Retention/segmentsPerLimit
}

func (l *Limits) expired(s segment) bool { return l.Now().Sub(s.modified) > l.Retention }

// excess returns how many of the oldest segments should go. The last always stays.
func (l *Limits) excess(segments []segment) int {
	var total int64
	for _, s := range segments {
		total += s.size
	}
	n := 0
	for n < len(segments)-1 && (total > l.MaxBytes || l.expired(segments[n])) {
		total -= segments[n].size
		n++
	}
	return n
}

// removeSegments removes the oldest first, so that what stays is always one chain.
func removeSegments(dir string, segments []segment) error {
	for _, s := range segments {
		if err := os.Remove(segmentPath(dir, s.number)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		_ = os.Remove(indexPath(dir, s.number)) // if it has one
	}
	return nil
}
