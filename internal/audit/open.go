package audit

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"syscall"
	"time"

	"irca/internal/batch"
)

// Config says where a log is, whose it is and what it keeps.
type Config struct {
	Dir  string
	Name string // "gateway" or "NODE.INSTANCE"
	Key  ed25519.PrivateKey

	// Whole segments are pruned once they are older than Retention, or while the
	// log is larger than MaxBytes. Zero means DefaultRetention and DefaultMaxBytes.
	Retention time.Duration
	MaxBytes  int64

	Now    func() time.Time // time.Now if nil
	Logger *slog.Logger     // silent if nil
}

// ErrOtherLog means that a directory holds a log of another name or key.
var ErrOtherLog = errors.New("the directory holds another log: use its key, or move it aside")

// Open opens the log in cfg.Dir for this process alone, creating it if need be.
// It checks the log from the segment of the head file's checkpoint on. What a
// crash left unfinished is dropped, with a Recovered record. Other damage is left
// as it is: the log goes on in a new segment, with a Damaged record that Verify reports.
func Open(cfg Config) (*Log, error) { return open(cfg, realDisk) }

func open(cfg Config, d disk) (*Log, error) {
	if cfg.Dir == "" || cfg.Name == "" || len(cfg.Name) > maxField || len(cfg.Key) != ed25519.PrivateKeySize {
		return nil, fmt.Errorf("audit: a log needs a directory, a name of at most %d bytes and an Ed25519 key", maxField)
	}
	l := &Log{
		dir:     cfg.Dir,
		id:      identity{cfg.Name, cfg.Key.Public().(ed25519.PublicKey)},
		key:     cfg.Key,
		limits:  Limits{cfg.Retention, cfg.MaxBytes, cfg.Now},
		logger:  cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		disk:    d,
		turn:    make(chan struct{}, 1),
		wake:    make(chan struct{}, 1),
		stop:    make(chan struct{}),
		stopped: make(chan struct{}),
		floods:  map[floodKey]*flood{},
	}
	l.appends = batch.New(l.appendAll)
	if err := l.limits.setDefaults(); err != nil {
		return nil, err
	}
	err := l.lockDir()
	if err == nil {
		err = l.resume()
	}
	if err != nil {
		l.closeFiles()
		return nil, fmt.Errorf("audit: open %s: %w", cfg.Dir, err)
	}
	go l.run()
	return l, nil
}

func (l *Log) lockDir() (err error) {
	if err := l.disk.makeDir(l.dir); err != nil {
		return err
	}
	if l.lock, err = os.Open(l.dir); err != nil {
		return err
	}
	err = syscall.Flock(int(l.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return errors.New("another process is writing this log: stop it, or use another directory")
	}
	return err
}

// resume takes up the chain. The first line that it writes is a checkpoint, so
// a log that was restored from an old copy forks at a line that a mirror can check.
func (l *Log) resume() error {
	headFile, err := readHead(l.dir)
	if err != nil {
		return err
	}
	if l.segments, err = loadSegments(l.dir); err != nil {
		return err
	}
	dropped, err := l.dropUnfinishedSegment(headFile)
	if err != nil {
		return err
	}
	l.tip, l.first = origin(), 1
	var note *Record
	if len(l.segments) == 0 && headFile == nil {
		err = l.startSegment()
	} else {
		note, err = l.resumeChain(headFile, dropped)
	}
	if err == nil && note != nil {
		l.logger.Warn("the audit log was not as it should be", "dir", l.dir, "event", note.Event, "detail", note.Detail)
		err = l.writeRecords(&arrival{Record: *note})
	}
	if err != nil {
		return err
	}
	return l.sign()
}

// resumeChain continues a log that exists, and returns what to record about its state.
func (l *Log) resumeChain(headFile []byte, dropped int64) (*Record, error) {
	c, err := l.checkTail(headFile, l.segments)
	if err != nil {
		return nil, err
	}
	if c.headErr == nil {
		l.first = c.head.first
	}
	if len(c.Damage) > 0 {
		l.tip = slices.MaxFunc([]link{l.tip, c.head.link, c.best}, func(a, b link) int { return cmp.Compare(a.seq, b.seq) })
		return &Record{Event: Damaged, Detail: c.Damage[0].Error()}, l.startSegment()
	}
	l.tip = c.tip
	size, err := wholeLinesSize(segmentPath(l.dir, l.current().number))
	if err != nil {
		return nil, err
	}
	dropped, l.current().size = dropped+l.current().size-size, size
	// After a kill, the segment before the last may not be on the disk either.
	for _, s := range l.segments[max(len(l.segments)-2, 0):] {
		f, err := l.disk(segmentPath(l.dir, s.number), os.O_WRONLY)
		if err != nil {
			return nil, err
		}
		l.writers = append(l.writers, &writer{file: f, durable: s.size, ragged: true})
	}
	var note *Record
	if dropped > 0 {
		note = &Record{Event: Recovered, Detail: fmt.Sprintf("dropped %d bytes that a crash left unfinished after seq %d", dropped, l.tip.seq)}
	}
	return note, l.writeCheckpoint()
}

// checkTail checks the segment that should hold the head's checkpoint, and those after it.
func (l *Log) checkTail(headFile []byte, segments []segment) (*checker, error) {
	c := newChecker(l.dir, l.id, headFile)
	c.opening = true
	if c.headErr == nil {
		if err := l.id.check(c.head.identity); err != nil {
			return nil, fmt.Errorf("%w (%w)", ErrOtherLog, err)
		}
	}
	from := max(len(segments)-1, 0)
	for c.headErr == nil && from > 0 && segments[from].first > c.head.seq {
		from--
	}
	for _, s := range segments[from:] {
		f, err := os.Open(segmentPath(l.dir, s.number))
		if err != nil {
			return nil, err
		}
		c.readSegment(s.number, f)
		f.Close()
	}
	_, _ = c.finish() // c has the findings
	return c, c.err
}

// dropUnfinishedSegment deals with a crash just after a segment was started,
// which can leave it without a first line, or keep it and lose the end of the one
// before. Either way no Commit to it returned. It returns the segment's size.
func (l *Log) dropUnfinishedSegment(headFile []byte) (int64, error) {
	if len(l.segments) == 0 {
		return 0, nil
	}
	last, before := *l.current(), l.segments[:len(l.segments)-1]
	if headFile == nil {
		// The head file is written before the first record is.
		if last.number > 1 || !atMostOneLine(segmentPath(l.dir, last.number)) {
			return 0, nil
		}
	} else {
		if h, _ := parseHead(headFile); last.first != 0 && last.first <= h.seq {
			return 0, nil
		}
		c, err := l.checkTail(headFile, before)
		if err != nil {
			return 0, err
		}
		path := segmentPath(l.dir, last.number)
		first, err := firstLine(path)
		if err != nil {
			return 0, err
		}
		problem := l.id.checkpoint(first)
		unfinished := last.first == 0 && atMostOneLine(path) || problem == nil && last.first > c.tip.seq+1
		if len(c.Damage) > 0 || !unfinished {
			return 0, nil
		}
	}
	l.segments = before
	path := segmentPath(l.dir, last.number)
	return last.size, os.Rename(path, path+".unfinished")
}

func atMostOneLine(path string) bool {
	n := 0
	for _, err := range linesFrom(path, 0) {
		if n++; n > 1 || err != nil {
			return false
		}
	}
	return true
}
