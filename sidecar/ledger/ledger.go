// Package ledger gives one authorization at most one effect.
//
// A call is claimed before it is dispatched, and its outcome is stored
// afterwards. A claim with no outcome is either running in this process, which
// then holds its Ticket, or has an unknown outcome and never runs again.
//
// The file alone cannot prove that a key is new, since it may be an old copy.
// So a key with no record runs only in the boot that was first given it.
//
// That rule also covers a claim which a crash kept from the file, so claims are
// decided in memory and written behind. A call waits for its row only where the
// rule is not enough: the first boot of a caller's key is known to the gateway
// alone, which may be restored, and a critical call has to bar its twins, which
// have other keys.
package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"irca/internal/sqlite"
)

// Limits. The quotas are per caller.
const (
	MaxOutcome      = 1 << 20 // bytes of the largest answer that is kept
	DefaultMaxKeys  = 10_000_000
	DefaultMaxBytes = 1 << 30
)

// Config configures a Ledger. Path and Boot are required.
type Config struct {
	Path   string
	Boot   string           // names this run of the process, and no other
	Now    func() time.Time // also called from the ledger's own goroutines
	Logger *slog.Logger

	MaxKeys  int64 // live keys of one caller, past which new ones are refused
	MaxBytes int64 // answers of one caller, past which only their keys are kept
}

// A Ledger is safe for concurrent use. Only one may have a file open.
type Ledger struct {
	cfg      Config
	db       *sqlite.DB
	opened   time.Time
	maxTasks int64

	urgent     chan struct{} // has settleInBackground run at once
	timer      *time.Timer   // has it run at due
	closing    chan struct{}
	closeOnce  sync.Once
	background sync.WaitGroup

	// deciding is held from the search for a key to its ticket. A ticket leaves memory
	// only when the file has all of it, so whoever looks in memory first misses nothing.
	deciding sync.Mutex
	lately   lately // under deciding

	settling sync.Mutex // lets one backlog be stored at a time

	mu      sync.Mutex         // guards what follows; never held across I/O
	lastID  int64              // ids are not reused in a boot, so a retried write cannot hit a later claim
	tickets map[string]*Ticket // by slot: the claims that are running or in the backlog
	backlog []*Ticket          // those of which memory knows more than the file
	weight  int                // about how many bytes the backlog holds
	due     time.Time          // when it is to be stored; zero if that is not planned
	commit  *commit            // of the backlog, if a call waits for it
	behind  bool               // the backlog holds a release, is too heavy, or could not be stored
	repeats map[int64]int64    // by id: expiries earned by repeats while the file could not be written
}

// Open opens or creates the ledger, in a time that does not depend on its size.
func Open(cfg Config) (*Ledger, error) {
	if cfg.Path == "" || cfg.Boot == "" || cfg.MaxKeys < 0 || cfg.MaxBytes < 0 {
		return nil, errors.New("ledger: needs a path, a boot, and quotas that are not negative")
	}
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	cfg.MaxKeys = cmp.Or(cfg.MaxKeys, DefaultMaxKeys)
	cfg.MaxBytes = cmp.Or(cfg.MaxBytes, DefaultMaxBytes)

	db, err := sqlite.Open(cfg.Path, []string{schemaV1, schemaV2, schemaV3})
	if err != nil {
		return nil, fmt.Errorf("ledger: %w", err)
	}
	l := &Ledger{
		cfg:      cfg,
		db:       db,
		opened:   cfg.Now(),
		maxTasks: MaxTasks,
		urgent:   make(chan struct{}, 1),
		timer:    time.NewTimer(0),
		closing:  make(chan struct{}),
		tickets:  map[string]*Ticket{},
		repeats:  map[int64]int64{},
	}
	err = db.Read(func(tx *sqlite.Tx) error {
		return tx.QueryRow(`SELECT coalesce(max(id), 0) FROM claims`).Scan(&l.lastID)
	})
	if err != nil {
		db.Close()
		return nil, fmt.Errorf("ledger: read %s: %w", cfg.Path, err)
	}
	l.background.Go(l.settleInBackground)
	l.background.Go(l.pruneInBackground)
	return l, nil
}

// Close stores the backlog. The outcome of a ticket that has not ended is
// unknown from the next boot on.
func (l *Ledger) Close() error {
	l.closeOnce.Do(func() { close(l.closing) })
	l.background.Wait()
	return errors.Join(l.settle(), l.db.Close())
}

// sleep waits for d and reports whether the ledger is still open.
func (l *Ledger) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-l.closing:
		return false
	}
}
