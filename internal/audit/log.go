package audit

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
)

// maxUnsynced is how many bytes may wait for an fsync that does not return.
const maxUnsynced = 64 << 20

var (
	errClosed  = errors.New("the log is closed")
	errStalled = errors.New("the disk does not keep up")
)

// A Log is an audit log open for writing. It is safe for concurrent use.
type Log struct {
	dir    string
	id     identity
	key    ed25519.PrivateKey
	limits Limits
	logger *slog.Logger
	disk   disk
	lock   *os.File

	wake      chan struct{} // asks run for an fsync
	stop      chan struct{}
	stopped   chan struct{}
	closeOnce sync.Once
	closeErr  error
	headSeq   uint64 // of the head file; run's alone

	// mu orders the chain. It is held over a write and never over an fsync.
	mu       sync.Mutex
	segments []segment // only run adds and removes
	writers  []*writer // likewise; the last is the current segment's
	tip      link
	first    uint64 // what checkpoints declare as the start
	signed   head   // the latest checkpoint
	synced   uint64 // the last line that is on the disk
	group    *group // the commits that wait for the next fsync
	syncErr  error  // of the last fsync; appends fail until one succeeds
	closed   bool
	tap      func(line []byte)

	floodMu sync.Mutex // taken before mu
	floods  map[floodKey]*flood
}

// A writer is a segment that is not finished on the disk.
type writer struct {
	file
	listed  bool   // its directory entry is on the disk
	durable int64  // bytes on the disk
	pending []byte // the bytes after those, kept because a failed fsync may discard them
	ragged  bool   // the file may hold more than that
}

// trim removes what a failed write left.
func (w *writer) trim() error {
	if !w.ragged {
		return nil
	}
	err := w.Truncate(w.durable + int64(len(w.pending)))
	w.ragged = err != nil
	return err
}

// A group is the commits that share an fsync.
type group struct {
	done chan struct{}
	err  error
}

// Append adds r to the log and sets its Seq and Time. On return the record
// survives the death of the process; it is fsynced within a second. After an
// error it is taken out again, unless the process dies first.
func (l *Log) Append(r *Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.append(r)
}

// Commit is Append, but on return the record survives a power cut too. After an
// error, the record may or may not be in the log.
func (l *Log) Commit(r *Record) error {
	l.mu.Lock()
	if err := l.append(r); err != nil {
		l.mu.Unlock()
		return err
	}
	if l.group == nil {
		l.group = &group{done: make(chan struct{})}
		l.wakeUp()
	}
	g := l.group
	l.mu.Unlock()
	<-g.done
	return g.err
}

// Close signs and fsyncs the log. Later appends fail.
func (l *Log) Close() error {
	l.closeOnce.Do(func() {
		close(l.stop)
		<-l.stopped
		l.closeErr = l.shutDown()
	})
	return l.closeErr
}

func (l *Log) append(r *Record) error {
	if r.Event == "" || r.Event == checkpointEvent || r.Event == Damaged {
		return fmt.Errorf("audit: cannot record the event %q", string(r.Event))
	}
	err := l.syncErr
	if l.closed {
		err = errClosed
	}
	if err == nil {
		err = l.writeRecord(r)
	}
	if err != nil {
		return fmt.Errorf("audit: append: %w", err)
	}
	if l.current().size >= l.limits.segmentBytes() {
		l.wakeUp()
	}
	return nil
}

func (l *Log) wakeUp() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *Log) current() *segment { return &l.segments[len(l.segments)-1] }

func (l *Log) writer() *writer { return l.writers[len(l.writers)-1] }

func (l *Log) writeRecord(r *Record) error {
	if len(l.writer().pending) > maxUnsynced {
		return errStalled
	}
	if l.tip.seq-l.signed.seq >= maxUnsigned {
		if err := l.writeCheckpoint(); err != nil {
			return err
		}
	}
	r.Seq, r.Time = l.tip.seq+1, l.limits.Now().UTC()
	w := l.writer()
	start := len(w.pending)
	err := l.writeLine(r.appendBody(w.pending))
	if err == nil && l.tap != nil {
		l.tap(w.pending[start:])
	}
	return err
}

func (l *Log) writeCheckpoint() error {
	w := l.writer()
	start := len(w.pending)
	err := l.writeLine(appendCheckpointBody(w.pending, l.tip, l.limits.Now(), l.id.name, l.key, l.first))
	if err == nil {
		l.signed.link, l.signed.first = l.tip, l.first
		l.signed.raw = append([]byte(nil), w.pending[start:]...)
	}
	return err
}

// writeLine takes the current writer's pending bytes with a line's body appended.
// The chain moves on only if the whole line was written.
func (l *Log) writeLine(b []byte) error {
	w := l.writer()
	if err := w.trim(); err != nil {
		return err
	}
	start := len(w.pending)
	next := l.tip.next(b[start:])
	b = appendEnd(b, next)
	if _, err := w.WriteAt(b[start:], w.durable+int64(start)); err != nil {
		w.ragged = true
		return errors.Join(err, w.trim())
	}
	w.pending, l.tip = b, next
	l.current().size = w.durable + int64(len(b))
	return nil
}

// startSegment makes a new segment the current one, or changes nothing.
func (l *Log) startSegment() error {
	number := 1
	if len(l.segments) > 0 {
		number = l.current().number + 1
	}
	path := segmentPath(l.dir, number)
	f, err := l.disk(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	l.writers = append(l.writers, &writer{file: f})
	l.segments = append(l.segments, segment{number: number, first: l.tip.seq + 1, started: l.limits.Now()})
	if err := l.writeCheckpoint(); err != nil {
		l.writers, l.segments = l.writers[:len(l.writers)-1], l.segments[:len(l.segments)-1]
		return errors.Join(err, f.Close(), os.Remove(path))
	}
	return nil
}

func (l *Log) closeFiles() {
	for _, w := range l.writers {
		w.Close()
	}
	l.lock.Close()
}
