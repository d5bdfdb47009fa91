package evidence

import (
	"container/heap"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"slices"
	"time"

	"irca/internal/ahead"
	"irca/internal/audit"
)

// Logs are the logs of a data directory: its own, and then any mirrors.
type Logs []audit.Source

// Open finds the logs of a gateway or a sidecar, which may be running.
func Open(dataDir string) (Logs, error) {
	sources, err := audit.Sources(audit.Dir(dataDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist: pass the --data of a gateway, or of a sidecar that has an ingress", audit.Dir(dataDir))
	}
	return sources, err
}

// Export writes the segments of each log that cover a time. A zero time is no bound.
func (logs Logs) Export(w io.Writer, since, until time.Time) error {
	dirs := make([]string, len(logs))
	for i, log := range logs {
		dirs[i] = log.Dir
	}
	return audit.ExportBetween(w, since, until, dirs...)
}

// An Entry is a record and the name of the log that it is in.
type Entry struct {
	Log string `json:"log"`
	audit.Record
}

// Entries yields the records that match f, merged by time, and holds one for
// each log. It does not verify them. The caller may go on past an error.
func (logs Logs) Entries(f audit.Filter) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		all := make([]*cursor, len(logs))
		for i, log := range logs {
			next, stop := iter.Pull2(audit.Records(log.Dir, f))
			defer stop()
			all[i] = &cursor{Entry: Entry{Log: log.Name}, next: next}
		}
		var fronts cursors
		for c := range ahead.Map(slices.Values(all), (*cursor).start) {
			if c != nil {
				heap.Push(&fronts, c)
			}
		}
		for len(fronts) > 0 && yield(fronts[0].Entry, fronts[0].err) {
			if fronts[0].advance() {
				heap.Fix(&fronts, 0)
			} else {
				heap.Pop(&fronts)
			}
		}
	}
}

// A cursor is the next record of a log, or an error, which has no time and so comes at once.
type cursor struct {
	Entry
	err  error
	next func() (audit.Record, error, bool)
}

// start returns nil if the log has nothing.
func (c *cursor) start() *cursor {
	if !c.advance() {
		return nil
	}
	return c
}

func (c *cursor) advance() (ok bool) {
	c.Record, c.err, ok = c.next()
	return ok
}

// cursors is a heap with the earliest on top.
type cursors []*cursor

func (h cursors) Len() int           { return len(h) }
func (h cursors) Less(i, j int) bool { return h[i].Time.Before(h[j].Time) }
func (h cursors) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *cursors) Push(c any)        { *h = append(*h, c.(*cursor)) }

func (h *cursors) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
