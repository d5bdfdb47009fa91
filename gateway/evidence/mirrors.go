// Package evidence keeps the gateway's copies of the instances' audit logs, and
// reads all the logs of a data directory as one: to verify them, to list their
// records, and to explain an id.
package evidence

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"irca/internal/audit"
	"irca/internal/wire"
)

// A revoked instance may still send this share of the size limit: enough for its
// last records, and too little to push the earlier ones out.
const revokedShare = 8

// Mirrors keeps one copy for each instance. It is safe for concurrent use.
type Mirrors struct {
	Dir    string       // of the gateway's log, in which each mirror is a directory
	Limits audit.Limits // of each mirror
	Audit  *audit.Log   // where a log that diverges is recorded
	Feed   *Feed        // optional
	Logger *slog.Logger

	// A directory must have one audit.Mirror at a time, so Accept holds mu shared
	// while it uses one, and pruning holds it alone.
	mu   sync.RWMutex
	open sync.Map // an opener by the name of its log

	heads atomic.Int64 // head files that batches have wanted since the last turn of Tend
	tending
}

type mirror struct {
	*audit.Mirror
	sinceRevoked atomic.Int64 // bytes
	sinceIndexed atomic.Int64 // likewise
	indexFrom    int          // Tend's alone
}

// A Sender is an instance, as its certificate and the store describe it.
type Sender struct {
	Node, Instance string
	Key            ed25519.PublicKey
	Revoked        bool

	// With several gateways:
	After    *uint64 // the answer from which it went on, which may be another gateway's
	Mirrored uint64  // how far any gateway has had its log
}

// Accept stores a batch of the sender's log, and returns the sequence number
// after which the next should start.
func (s *Mirrors) Accept(from Sender, batch []byte) (after uint64, err error) {
	name := audit.InstanceName(from.Node, from.Instance)
	s.mu.RLock()
	defer s.mu.RUnlock()
	m, err := s.mirrorOf(name, from)
	if err != nil {
		return 0, err
	}
	if from.After != nil && *from.After != m.Head() {
		return m.Head(), nil
	}
	m.StartLate(batch, from.Mirrored)
	if from.Revoked && m.sinceRevoked.Add(int64(len(batch))) > cmp.Or(s.Limits.MaxBytes, audit.DefaultMaxBytes)/revokedShare {
		return 0, wire.Refuse(wire.Revoked, "instance %s of %s is revoked, and has sent as much of its log as it still may", from.Instance, from.Node)
	}
	switch err := m.Accept(batch); {
	case errors.Is(err, audit.ErrBadBatch):
		return 0, wire.Refuse(wire.Malformed, "%v", err)
	case err != nil && !errors.Is(err, audit.ErrResend):
		return 0, err
	}
	m.sinceIndexed.Add(int64(len(batch)))
	return m.Head(), nil
}

func (s *Mirrors) mirrorOf(name string, from Sender) (*mirror, error) {
	open, _ := s.open.LoadOrStore(name, sync.OnceValues(func() (*mirror, error) {
		m, err := audit.OpenMirror(filepath.Join(s.Dir, name), name, from.Key, s.Limits)
		if err != nil {
			s.open.Delete(name) // so that the next batch tries again
			return nil, err
		}
		m.Diverged = func(problem string) { s.diverged(from, problem) }
		m.Busy = func() bool { return s.heads.Add(1) > headsPerTurn }
		if s.Feed != nil {
			m.Tap = s.Feed.Tap(name)
		}
		return &mirror{Mirror: m}, nil
	}))
	return open.(opener)()
}

// An opener opens a mirror once, however many ask at the same time.
type opener = func() (*mirror, error)

func (s *Mirrors) diverged(from Sender, problem string) {
	s.Logger.Warn("an instance's audit log does not continue its mirror; see `irca audit verify`", "node", from.Node, "instance", from.Instance, "problem", problem)
	if err := s.Audit.Commit(&audit.Record{Event: audit.Diverged, Caller: from.Node, Instance: from.Instance, Detail: problem}); err != nil {
		s.Logger.Error("could not record that a log diverged; its mirror still shows it", "error", err)
	}
}

// PruneInterval is how often Prune should run.
func (s *Mirrors) PruneInterval() time.Duration {
	return min(max(cmp.Or(s.Limits.Retention, audit.DefaultRetention)/64, time.Second), 10*time.Minute)
}

// Prune applies the limits to every mirror, and removes those to which nothing
// came for the whole retention.
func (s *Mirrors) Prune() error {
	entries, err := os.ReadDir(s.Dir)
	for _, e := range entries {
		if e.IsDir() {
			err = errors.Join(err, s.prune(e.Name()))
		}
	}
	return err
}

func (s *Mirrors) prune(name string) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	dir, m := filepath.Join(s.Dir, name), new(mirror)
	if open, ok := s.open.Load(name); ok {
		m, err = open.(opener)()
	} else {
		m.Mirror, err = audit.OpenMirror(dir, name, nil, s.Limits)
	}
	if err != nil {
		return err
	}
	err = m.Prune()
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		s.open.Delete(name)
	}
	return err
}
