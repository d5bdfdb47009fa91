package audit

import (
	"crypto/ed25519"
	"errors"
	"log/slog"
	"os"
	"sync"

	"irca/internal/batch"
)

// maxUnsynced is how many bytes may wait for an fsync that does not return.
const maxUnsynced = 64 << 20

// syncAt is how many bytes bring the next fsync forward, since they wait in memory too.
const syncAt = 512 << 10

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

	appends *batch.Group[*arrival]

	wake      chan struct{} // asks run for an fsync
	turn      chan struct{} // held by whoever syncs, rotates or prunes
	stop      chan struct{}
	stopped   chan struct{}
	closeOnce sync.Once
	closeErr  error
	headSeq   uint64 // of the head file; under turn

	// mu orders the chain. It is held over a write and never over an fsync.
	mu       sync.Mutex
	segments []segment // added and removed under turn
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

func (g *group) isDone() bool {
	select {
	case <-g.done:
		return true
	default:
		return false
	}
}

// Close signs and fsyncs the log. Later appends fail.
func (l *Log) Close() error {
	l.closeOnce.Do(func() {
		close(l.stop)
		<-l.stopped
		l.closeErr = l.inTurn(l.shutDown)
	})
	return l.closeErr
}

func (l *Log) wakeUp() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *Log) current() *segment { return &l.segments[len(l.segments)-1] }

func (l *Log) writer() *writer { return l.writers[len(l.writers)-1] }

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
