package audit

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
)

// An arrival is a record on its way into the log.
type arrival struct {
	Record
	durable bool // it waits for an fsync

	wait wait
	err  error
}

// A wait is a commit's place in a group. The first to come leads it.
type wait struct {
	*group
	leads bool
}

var spareArrivals = sync.Pool{New: func() any { return new(arrival) }}

// Append adds r to the log and sets its Seq and Time. On return the record
// survives the death of the process; it is fsynced within a second. After an
// error it is taken out again, unless the process dies first.
func (l *Log) Append(r *Record) error {
	_, err := l.add(r, false)
	return err
}

// Commit is Append, but on return the record survives a power cut too. After an
// error, the record may or may not be in the log.
func (l *Log) Commit(r *Record) error {
	w, err := l.add(r, true)
	if err != nil {
		return err
	}
	if w.leads { // handing the fsync to run and back would take as long as a fast disk does
		select {
		case <-w.done:
		case l.turn <- struct{}{}:
			if !w.isDone() {
				_ = l.sync() // the group gets the error, and run reports it if it lasts
			}
			<-l.turn
		}
	}
	<-w.done
	return w.err
}

func (l *Log) add(r *Record, durable bool) (wait, error) {
	if r.Event == "" || r.Event == checkpointEvent || r.Event == Damaged {
		return wait{}, fmt.Errorf("audit: cannot record the event %q", string(r.Event))
	}
	e := spareArrivals.Get().(*arrival)
	defer spareArrivals.Put(e)
	*e = arrival{Record: *r, durable: durable}
	l.appends.Do(e)
	r.Seq, r.Time = e.Seq, e.Time
	return e.wait, e.err
}

// appendAll writes the arrivals with one system call, so they succeed or fail together.
func (l *Log) appendAll(arrivals []*arrival) {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.syncErr
	if l.closed {
		err = errClosed
	}
	if err == nil {
		err = l.writeRecords(arrivals...)
	}
	for _, e := range arrivals {
		if err != nil {
			e.err = fmt.Errorf("audit: append: %w", err)
		} else if e.durable {
			e.wait = l.joinGroup()
		}
	}
	if err == nil && (l.current().size >= l.limits.segmentBytes() || len(l.writer().pending) >= syncAt) {
		l.wakeUp()
	}
}

func (l *Log) joinGroup() wait {
	leads := l.group == nil
	if leads {
		l.group = &group{done: make(chan struct{})}
	}
	return wait{l.group, leads}
}

func (l *Log) writeRecords(arrivals ...*arrival) error {
	if len(l.writer().pending) > maxUnsynced {
		return errStalled
	}
	if l.tip.seq-l.signed.seq+uint64(len(arrivals)) > maxUnsigned {
		if err := l.writeCheckpoint(); err != nil {
			return err
		}
	}
	b, tip, now := l.writer().pending, l.tip, l.limits.Now().UTC()
	start := len(b)
	for _, e := range arrivals {
		e.Seq, e.Time = tip.seq+1, now
		b, tip = tip.endLine(e.appendBody(b), len(b))
	}
	err := l.writeLines(b, tip)
	if err == nil && l.tap != nil {
		for line := range bytes.Lines(b[start:]) {
			l.tap(line)
		}
	}
	return err
}

func (l *Log) writeCheckpoint() error {
	w := l.writer()
	start := len(w.pending)
	err := l.writeLines(l.tip.endLine(appendCheckpointBody(w.pending, l.tip, l.limits.Now(), l.id.name, l.key, l.first), start))
	if err == nil {
		l.signed.link, l.signed.first = l.tip, l.first
		l.signed.raw = bytes.Clone(w.pending[start:])
	}
	return err
}

// writeLines takes the current writer's pending bytes with the lines up to tip
// appended. The chain moves on only if all of them were written.
func (l *Log) writeLines(b []byte, tip link) error {
	w := l.writer()
	if err := w.trim(); err != nil {
		return err
	}
	start := len(w.pending)
	if _, err := w.WriteAt(b[start:], w.durable+int64(start)); err != nil {
		w.ragged = true
		return errors.Join(err, w.trim())
	}
	w.pending, l.tip = b, tip
	l.current().size = w.durable + int64(len(b))
	return nil
}
