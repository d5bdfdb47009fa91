package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

// MaxBatchBytes is the most that Batch returns and Accept takes.
const MaxBatchBytes = 4 << 20

// Synced returns the sequence number of the last line that is on the disk.
func (l *Log) Synced() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.synced
}

// Batch returns the exact lines that come after the sequence number after, for a
// mirror: as many as fit in maxBytes, and at least one if there is any. They are
// on the disk, so no power cut can fork the copy, and they form one chain.
//
// Past lines that were pruned or damaged, the batch starts at the next checkpoint.
// If after is beyond the log, the log was rolled back, and it starts at the first.
func (l *Log) Batch(after uint64, maxBytes int) ([]byte, error) {
	l.mu.Lock()
	synced, segments := l.synced, slices.Clone(l.segments)
	l.mu.Unlock()
	if after == synced {
		return nil, nil
	} else if after > synced {
		after = 0
	}
	from := len(segments) - 1
	for from > 0 && (segments[from].first == 0 || segments[from].first > after+1) {
		from--
	}
	for _, s := range segments[from:] {
		batch, err := l.readBatch(s.number, after, synced, min(maxBytes, MaxBatchBytes))
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // pruned meanwhile
			return nil, fmt.Errorf("audit: %w", err)
		}
		if len(batch) > 0 {
			return batch, nil
		}
	}
	return nil, nil
}

func (l *Log) readBatch(number int, after, last uint64, maxBytes int) ([]byte, error) {
	var batch []byte
	var prev link
	for raw, err := range linesFrom(segmentPath(l.dir, number), after) {
		if err != nil {
			return nil, err
		}
		next, _ := parseLine(raw)
		if batch == nil && next.seq <= after {
			prev = next.link
			continue
		}
		// A mirror refuses a damaged line, which would hold up all that follow.
		sound := prev.seq >= after && next.follows(prev)
		if next.is(checkpointEvent) {
			err := l.id.checkpoint(next)
			sound = err == nil && (sound || batch == nil)
		}
		if batch == nil && !sound {
			prev = link{}
			continue
		}
		if !sound || next.seq > last || batch != nil && len(batch)+len(raw) > maxBytes {
			break
		}
		if batch == nil { // lines are much alike, and growing by append would allocate five times the batch
			batch = make([]byte, 0, min(uint64(maxBytes), (last-after)*uint64(len(raw))*5/4))
		}
		batch, prev = append(batch, raw...), next.link
	}
	return batch, nil
}
