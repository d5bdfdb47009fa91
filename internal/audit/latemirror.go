package audit

import "bytes"

// StartLate lets an empty mirror start with batch, as if it had pruned all that
// comes before, provided that another mirror has had the log that far.
func (m *Mirror) StartLate(batch []byte, mirroredElsewhere uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	first, ok := parseLine(batch[:bytes.IndexByte(batch, '\n')+1])
	if ok && len(m.segments) == 0 && first.seq > 1 && first.seq-1 <= mirroredElsewhere {
		m.head.oldest, m.tip = max(m.head.oldest, 2), link{seq: first.seq - 1}
	}
}
