package audit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

const (
	syncInterval       = 250 * time.Millisecond
	checkpointInterval = 2 * time.Second
)

// run does the waiting for the disk that no commit has asked for, so that appends never wait.
func (l *Log) run() {
	defer close(l.stopped)
	syncs, checkpoints, floods := time.Tick(syncInterval), time.Tick(checkpointInterval), time.Tick(floodInterval)
	var failing bool
	for {
		var err error
		select {
		case <-l.stop:
			return
		case <-floods:
			l.flushFloods()
		case <-syncs:
			err = l.inTurn(l.sync)
		case <-l.wake:
			if err = l.inTurn(l.sync); err == nil && !failing && l.segmentFull() {
				err = l.inTurn(l.maintain)
			}
		case <-checkpoints:
			if err = l.inTurn(l.maintain); err == nil && failing {
				failing = false
				l.logger.Info("the audit log is written again", "dir", l.dir)
			}
		}
		if err != nil && !failing {
			failing = true
			l.logger.Error("the audit log cannot be written; retrying", "dir", l.dir, "error", err)
		}
	}
}

func (l *Log) inTurn(work func() error) error {
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	return work()
}

func (l *Log) shutDown() error {
	defer l.closeFiles()
	_ = l.sync() // lets the counts in after a failed fsync; the next sync reports a new failure
	l.flushFloods()
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	return l.sign()
}

// sync puts every line written so far on the disk, and answers the commits that wait.
func (l *Log) sync() error {
	l.mu.Lock()
	g, tip, rewrite := l.group, l.tip.seq, l.syncErr != nil
	l.group = nil
	var work []writer
	if tip > l.synced {
		for _, w := range l.writers {
			work = append(work, *w)
		}
	}
	l.mu.Unlock()

	err := l.syncWriters(work, rewrite)

	l.mu.Lock()
	l.syncErr = err
	if err == nil && work != nil {
		n := len(work[len(work)-1].pending)
		w := l.writer()
		w.listed, w.durable = true, w.durable+int64(n)
		w.pending = append(l.writers[0].pending[:0], w.pending[n:]...) // one buffer serves every segment
		l.writers, l.synced = append(l.writers[:0], w), tip
	} else if w := l.writer(); len(w.pending) == 0 {
		w.pending = nil // an idle log holds no buffer
	}
	l.mu.Unlock()
	if err != nil {
		err = fmt.Errorf("audit: fsync: %w", err)
	} else if work != nil {
		for _, w := range work[:len(work)-1] {
			w.Close()
		}
	}
	if g != nil {
		g.err = err
		close(g.done)
	}
	return err
}

// syncWriters syncs the oldest first. A kernel may forget the pages of a failed
// fsync and let the next one succeed without them, so they are written again.
func (l *Log) syncWriters(writers []writer, rewrite bool) error {
	for _, w := range writers {
		if rewrite {
			if _, err := w.WriteAt(w.pending, w.durable); err != nil {
				return err
			}
		}
		if err := w.Sync(); err != nil {
			return err
		}
		if !w.listed {
			if err := l.disk.syncDir(l.dir); err != nil {
				return err
			}
		}
	}
	return nil
}

// sign covers all that is new with a checkpoint, on the disk and then in the head file.
func (l *Log) sign() error {
	l.mu.Lock()
	err := l.seal()
	h := l.signed
	l.mu.Unlock()
	if err := errors.Join(err, l.sync()); err != nil || h.seq == l.headSeq {
		return err
	}
	if err := l.disk.replace(filepath.Join(l.dir, headName), h.bytes()); err != nil {
		return err
	}
	l.headSeq = h.seq
	return nil
}

// seal leaves the current segment ending in an up-to-date checkpoint.
func (l *Log) seal() error {
	if l.signed.link == l.tip && l.signed.first == l.first {
		return l.writer().trim()
	}
	return l.writeCheckpoint()
}

func (l *Log) segmentFull() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.limits.full(*l.current(), l.limits.Now())
}

// maintain signs, rotates and prunes. Signing first leaves at most one segment
// beyond the head file, which is all that Open expects of a crash.
func (l *Log) maintain() error {
	if err := l.sign(); err != nil {
		return err
	}
	if l.segmentFull() {
		if err := l.rotate(); err != nil {
			return err
		}
	}
	return l.prune()
}

func (l *Log) rotate() error {
	l.mu.Lock()
	err := l.seal()
	if err == nil {
		l.current().modified = l.limits.Now()
		err = l.startSegment()
	}
	l.mu.Unlock()
	if err != nil {
		return err
	}
	// Retention goes by the log's clock, after a restart too.
	ended := l.segments[len(l.segments)-2]
	return errors.Join(l.sign(), os.Chtimes(segmentPath(l.dir, ended.number), time.Time{}, ended.modified))
}

// prune declares the new start in a checkpoint before it removes anything.
func (l *Log) prune() error {
	l.mu.Lock()
	old := l.segments[:l.limits.excess(l.segments)]
	if len(old) > 0 {
		l.first = max(l.first, l.segments[len(old)].first)
	}
	l.mu.Unlock()
	if len(old) == 0 {
		return nil
	}
	if err := l.sign(); err != nil {
		return err
	}
	if err := removeSegments(l.dir, old); err != nil {
		return err
	}
	l.mu.Lock()
	l.segments = l.segments[len(old):]
	l.mu.Unlock()
	return nil
}
