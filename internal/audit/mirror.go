package audit

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// maxExtraSegments is how many segments forks and gaps may add to a mirror.
const maxExtraSegments = 1024

// ErrResend means that a batch does not join what the mirror holds. The sender
// should go on from Head, as after any other batch.
var ErrResend = errors.New("the batch does not continue the mirror")

// ErrBadBatch means that a batch is not a piece of the mirror's log.
var ErrBadBatch = errors.New("the batch is not sound")

// A Mirror is a copy of another process's log. It holds no open file and no
// goroutine, and is safe for concurrent use. Keep one for each directory.
//
// The sender loops: it passes Head to Log.Batch, and the result to Accept. When
// a batch does not join the copy, Head drops to 0 and the sender replays its log.
// The mirror passes over what it has, and starts a new segment at the first
// checkpoint that it lacks. Nothing is overwritten, and Verify reports the fork
// or the gap there.
type Mirror struct {
	// Diverged, if set before the first batch, is told by Accept when it has
	// stored a fork, a gap or the sender's own finding of damage.
	Diverged func(problem string)
	// Tap, if set before the first batch, is given each line that Accept stores.
	Tap func(line []byte)
	// Busy, if set before the first batch, says whether Accept should leave the head
	// file to SaveHead, where only its checkpoint is new. That spares two of three fsyncs.
	Busy func() bool

	dir    string
	id     identity
	limits Limits
	disk   disk

	mu        sync.Mutex // guards the rest, and the directory
	segments  []segment
	tip       link // the last line stored
	head      head
	headSaved bool
	cursor    uint64 // what Head returns
	replaying bool   // the sender started over, and nothing new has come yet
}

// OpenMirror opens the copy in dir of the log with the given name and key. The
// first batch creates dir. Where it exists, an empty name or a nil key stands
// for the one that the copy has.
func OpenMirror(dir, name string, key ed25519.PublicKey, limits Limits) (*Mirror, error) {
	if err := limits.setDefaults(); err != nil {
		return nil, err
	}
	m := &Mirror{dir: dir, id: identity{name, key}, limits: limits, disk: realDisk}
	err := m.load()
	if err == nil && (dir == "" || m.id.name == "" || len(m.id.key) != ed25519.PublicKeySize) {
		err = errors.New("a mirror needs a directory, a name and an Ed25519 key")
	}
	if err == nil {
		err = m.saveHead()
	}
	if err != nil {
		return nil, fmt.Errorf("audit: open mirror %s: %w", dir, err)
	}
	return m, nil
}

// load reads only the ends of the segments. Finding damage is left to Verify.
func (m *Mirror) load() error {
	headFile, err := readHead(m.dir)
	if err != nil {
		return err
	}
	if m.segments, err = loadSegments(m.dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if m.head, err = parseHead(headFile); errors.Is(err, errNewer) {
		return err
	}
	if m.head.raw != nil && m.head.oldest == 0 {
		return errors.New("the directory holds an original log, not a mirror")
	}
	m.tip, m.cursor, m.head.oldest, m.headSaved = link{}, 0, max(m.head.oldest, 1), true
	if len(m.segments) > 0 {
		if err := m.loadTail(); err != nil {
			return err
		}
	}
	if m.head.raw != nil {
		if err := m.id.check(m.head.identity); err != nil {
			return fmt.Errorf("%w (%w)", ErrOtherLog, err)
		}
	}
	return nil
}

func (m *Mirror) loadTail() error {
	last, before := &m.segments[len(m.segments)-1], m.segments[:len(m.segments)-1]
	path := segmentPath(m.dir, last.number)
	for raw, err := range linesFrom(path, math.MaxUint64) {
		if err != nil {
			return err
		}
		if l, ok := parseLine(raw); ok {
			m.tip, m.cursor = l.link, l.seq
		}
	}
	size, err := wholeLinesSize(path)
	if err != nil {
		return err
	}
	last.size = size // the next write goes over what is after it
	// A crash can come between a new segment and its head file.
	stale, err := m.holds(before, m.head.link)
	if err != nil || !stale && m.head.raw != nil {
		return err
	}
	l, err := firstLine(path)
	if c, problem := parseCheckpoint(l); problem == nil {
		m.head.checkpoint, m.head.raw, m.headSaved = c, l.raw, false
	}
	return err
}

// Head returns the sequence number after which the sender should go on. That is
// the end of the last batch, or else of the copy, or 0 to ask for a replay.
func (m *Mirror) Head() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.cursor
}

// Accept checks the chain and the checkpoints of a batch, and stores the lines
// that are new; they are on the disk on return. After an error the sender goes
// on from Head too.
func (m *Mirror) Accept(batch []byte) error {
	lines, err := m.parseBatch(batch)
	if err != nil {
		err = fmt.Errorf("%w: %w", ErrBadBatch, err)
	} else if len(lines) > 0 {
		m.mu.Lock()
		defer m.mu.Unlock()
		if err = m.accept(lines); errors.Is(err, fs.ErrNotExist) {
			err = errors.Join(err, m.load()) // files were removed; go on from what is left
		}
	}
	if err != nil {
		return fmt.Errorf("audit: mirror of %s: %w", m.id.name, err)
	}
	return nil
}

func (m *Mirror) parseBatch(batch []byte) ([]line, error) {
	if len(batch) > MaxBatchBytes {
		return nil, fmt.Errorf("the batch is larger than %d bytes", MaxBatchBytes)
	}
	lines := make([]line, 0, min(bytes.Count(batch, []byte("\n")), len(batch)/markBytes))
	for raw := range bytes.Lines(batch) {
		l, ok := parseLine(raw)
		var err error
		if !ok || !jsontext.Value(raw).IsValid() || len(lines) > 0 && !l.follows(lines[len(lines)-1].link) {
			err = errChanged
		} else if l.is(checkpointEvent) {
			err = m.id.checkpoint(l)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d of the batch: %w", len(lines)+1, err)
		}
		lines = append(lines, l)
	}
	return lines, nil
}

func (m *Mirror) accept(lines []line) error {
	end, segments := lines[len(lines)-1].seq, len(m.segments)
	m.replaying = m.replaying || m.cursor == 0 && isCheckpoint(lines[0])
	lines, err := m.newLines(lines)
	if err == nil && len(lines) > 0 {
		problem := m.divergence(lines)
		if err = m.store(lines); problem != "" && m.Diverged != nil && m.tip == lines[len(lines)-1].link {
			m.Diverged(problem)
		}
	}
	if err != nil {
		return err
	}
	m.cursor = end
	if !m.headSaved && len(m.segments) == segments && m.limits.excess(m.segments) == 0 && m.Busy != nil && m.Busy() {
		return nil
	}
	return m.prune()
}

// divergence says how lines, which are new, break with what the mirror has, if they do.
func (m *Mirror) divergence(lines []line) string {
	switch first := lines[0]; {
	case first.seq > m.tip.seq+1:
		return fmt.Sprintf("seq %d to %d never arrived, and the instance no longer has them", m.tip.seq+1, first.seq-1)
	case len(m.segments) > 0 && !first.follows(m.tip):
		return fmt.Sprintf("the mirror reaches seq %d, and the instance now has other lines from seq %d on: its log was cut, wiped or restored", m.tip.seq, first.seq)
	}
	if i := slices.IndexFunc(lines, func(l line) bool { return l.is(Damaged) }); i >= 0 {
		return fmt.Sprintf("the instance found its log damaged, and says so at seq %d", lines[i].seq)
	}
	return ""
}

// newLines returns the end of lines that is to be stored: it follows the tip or
// starts with a checkpoint.
func (m *Mirror) newLines(lines []line) ([]line, error) {
	for len(lines) > 0 && !lines[0].follows(m.tip) {
		held, err := m.countHeld(lines)
		switch {
		case err != nil:
			return nil, err
		case held > 0:
			lines = lines[held:]
		case !m.replaying && lines[0].seq > m.tip.seq+1 && !isCheckpoint(lines[0]):
			m.cursor = m.tip.seq // the sender ran ahead
			return nil, ErrResend
		case !m.replaying:
			m.cursor = 0
			return nil, ErrResend
		case isCheckpoint(lines[0]):
			return lines, nil
		default:
			// A fork between checkpoints, as after a machine's memory was restored.
			lines = lines[nextCheckpoint(lines):]
		}
	}
	return lines, nil
}

// countHeld returns how many of the first lines the mirror has, or had and
// pruned. A hash covers all that came before it, so a few lookups tell.
func (m *Mirror) countHeld(lines []line) (int, error) {
	var failure error
	n, _ := slices.BinarySearchFunc(lines, 0, func(l line, _ int) int {
		held, err := m.holds(m.segments, l.link)
		failure = errors.Join(failure, err)
		if held || m.pruned(l) {
			return -1
		}
		return 1
	})
	return n, failure
}

// pruned goes by the time too, which tells a replay from a new log that counts from 1 again.
func (m *Mirror) pruned(l line) bool {
	return m.head.oldest > 1 && len(m.segments) > 0 && l.seq < m.segments[0].first && !l.time().After(m.segments[0].started)
}

func (m *Mirror) holds(segments []segment, k link) (bool, error) {
	for _, s := range slices.Backward(segments) {
		if s.first > k.seq {
			continue
		}
		for raw, err := range linesFrom(segmentPath(m.dir, s.number), k.seq) {
			if err != nil {
				return false, err
			}
			if l, ok := parseLine(raw); ok && l.link == k {
				return true, nil
			} else if l.seq > k.seq {
				break
			}
		}
	}
	return false, nil
}

// store adds lines to the last segment, and from a checkpoint on to a new one if
// they do not follow it or it is full.
func (m *Mirror) store(lines []line) error {
	split := 0
	if len(m.segments) > 0 {
		last := m.segments[len(m.segments)-1]
		if lines[0].follows(m.tip) {
			if split = nextCheckpoint(lines); split < len(lines) && !m.limits.full(last, lines[split].time()) {
				split = len(lines)
			}
		}
		if split == len(lines) && last.size > m.limits.segmentBytes()+MaxBatchBytes+maxUnsigned*maxLine {
			return errors.New("the log goes on without a checkpoint")
		}
		// Even with no lines, this clears what a crash or a failed write left.
		if err := m.extend(lines[:split]); err != nil {
			return err
		}
	}
	if split == len(lines) {
		return nil
	}
	return m.startSegment(lines[split:])
}

func (m *Mirror) extend(lines []line) error {
	last, data := &m.segments[len(m.segments)-1], join(lines)
	if err := m.disk.writeAt(segmentPath(m.dir, last.number), 0, last.size, data); err != nil {
		return err
	}
	last.size += int64(len(data))
	return m.stored(lines)
}

func (m *Mirror) startSegment(lines []line) error {
	if int64(len(m.segments)) > maxExtraSegments+m.limits.MaxBytes/maxSegmentBytes {
		return errors.New("the log has too many forks and gaps: see whether two processes share its key")
	}
	number, data := m.head.oldest, join(lines)
	if len(m.segments) > 0 {
		number = m.segments[len(m.segments)-1].number + 1
	} else if err := m.disk.makeDir(m.dir); err != nil {
		return err
	}
	path := segmentPath(m.dir, number)
	if err := m.disk.replace(path, data); err != nil {
		_ = os.Remove(path) // it is there if only the last step failed
		return err
	}
	m.segments = append(m.segments, segment{number: number, size: int64(len(data)), first: lines[0].seq, started: lines[0].time()})
	return m.stored(lines)
}

// stored notes that lines are now the end of the last segment.
func (m *Mirror) stored(lines []line) error {
	if len(lines) > 0 {
		m.tip, m.replaying = lines[len(lines)-1].link, false
		m.cursor = m.tip.seq
	}
	if m.Tap != nil {
		for _, l := range lines {
			m.Tap(l.raw)
		}
	}
	for _, l := range slices.Backward(lines) {
		if isCheckpoint(l) {
			m.head.raw, m.headSaved = bytes.Clone(l.raw), false
			break
		}
	}
	// Retention goes by the mirror's clock, which the sender cannot set.
	last := &m.segments[len(m.segments)-1]
	last.modified = m.limits.Now()
	return os.Chtimes(segmentPath(m.dir, last.number), last.modified, last.modified)
}

// SaveHead brings the head file up to date.
func (m *Mirror) SaveHead() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.saveHead()
}

func (m *Mirror) saveHead() error {
	if m.headSaved || m.head.raw == nil {
		return nil
	}
	err := m.disk.replace(filepath.Join(m.dir, headName), m.head.bytes())
	m.headSaved = err == nil
	return err
}

// Prune applies the limits, as Accept does; call it now and then for senders that
// have gone. When nothing came for the whole retention, it removes the directory.
func (m *Mirror) Prune() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.segments) == 0 || !m.limits.expired(m.segments[len(m.segments)-1]) {
		return m.prune()
	}
	if err := os.RemoveAll(m.dir); err != nil {
		return err
	}
	return m.load()
}

// prune saves the head file, with the new start, before it removes anything.
func (m *Mirror) prune() error {
	n := m.limits.excess(m.segments)
	if n > 0 {
		m.head.oldest, m.headSaved = m.segments[n].number, false
	}
	if err := m.saveHead(); err != nil {
		return err
	}
	old := m.segments[:n]
	m.segments = m.segments[n:] // a file that stays behind is pruned after the next start
	return removeSegments(m.dir, old)
}

func isCheckpoint(l line) bool { return l.is(checkpointEvent) }

// nextCheckpoint returns the index of the first checkpoint, or len(lines).
func nextCheckpoint(lines []line) int {
	if i := slices.IndexFunc(lines, isCheckpoint); i >= 0 {
		return i
	}
	return len(lines)
}

func join(lines []line) []byte {
	size := 0
	for _, l := range lines {
		size += len(l.raw)
	}
	data := make([]byte, 0, size)
	for _, l := range lines {
		data = append(data, l.raw...)
	}
	return data
}
