package evidence

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"irca/internal/audit"
)

// TendInterval is how often Tend should run.
const TendInterval = 2 * time.Second

const (
	// Past this many in a turn, a mirror's head file waits for up to headTurns, which is a minute.
	headsPerTurn = 50
	headTurns    = 30
)

// tending is what Tend remembers between its turns.
type tending struct {
	turn    int
	ownFrom int  // where the indexing of the gateway's log goes on
	swept   bool // the mirrors that were there at the start are indexed
}

// Tend indexes what the gateway's log and the mirrors have gained, and saves the head
// files that Accept has put off. One may run at a time.
func (s *Mirrors) Tend(ctx context.Context) (err error) {
	s.heads.Store(0)
	s.ownFrom, err = audit.Index(ctx, s.Dir, s.ownFrom)
	if !s.swept {
		s.swept, err = true, errors.Join(err, s.indexAll(ctx))
	}
	s.turn++
	for name, open := range s.open.Range {
		m, failure := open.(opener)()
		if failure != nil || ctx.Err() != nil {
			continue
		}
		if m.sinceIndexed.Load() >= audit.MinIndexed {
			m.sinceIndexed.Store(0)
			m.indexFrom, failure = audit.Index(ctx, filepath.Join(s.Dir, name.(string)), m.indexFrom)
		}
		if s.turn%headTurns == 0 {
			failure = errors.Join(failure, m.SaveHead())
		}
		err = errors.Join(err, failure)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// Close saves the head files that Accept has put off.
func (s *Mirrors) Close() (err error) {
	for _, open := range s.open.Range {
		if m, failure := open.(opener)(); failure == nil {
			err = errors.Join(err, m.SaveHead())
		}
	}
	return err
}

func (s *Mirrors) indexAll(ctx context.Context) error {
	entries, err := os.ReadDir(s.Dir)
	for _, e := range entries {
		if e.IsDir() && ctx.Err() == nil {
			_, failure := audit.Index(ctx, filepath.Join(s.Dir, e.Name()), 0)
			err = errors.Join(err, failure)
		}
	}
	return err
}
