package ledger

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"irca/internal/sqlite"
	"irca/internal/wire"
)

var errFault = errors.New("fault")

// faults are the two ways in which a commit fails.
var faults = map[string]func(commit func() error) error{
	"lost":   func(func() error) error { return errFault },
	"landed": func(commit func() error) error { return errors.Join(commit(), errFault) },
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Claim is Reserve, and then Ticket.Sync.
func (l *Ledger) Claim(ctx context.Context, c Claim) (*Ticket, *Outcome, error) {
	ticket, outcome, err := l.Reserve(ctx, c)
	if ticket != nil {
		if err := ticket.Sync(); err != nil {
			return nil, nil, err
		}
	}
	return ticket, outcome, err
}

// A fixture is a ledger with a clock to set, that can be restarted.
type fixture struct {
	*Ledger
	t       *testing.T
	skipped atomic.Int64
}

func start(t *testing.T, cfg Config) *fixture {
	f := &fixture{t: t}
	cfg.Path = filepath.Join(t.TempDir(), "ledger")
	cfg.Logger = slog.New(slog.DiscardHandler)
	cfg.Now = func() time.Time { return time.Now().Add(time.Duration(f.skipped.Load())) }
	f.boot(cfg)
	t.Cleanup(func() { f.Close() })
	return f
}

func (f *fixture) boot(cfg Config) {
	cfg.Boot = wire.NewID()
	l, err := Open(cfg)
	must(f.t, err)
	f.Ledger = l
}

func (f *fixture) restart() {
	must(f.t, f.Close())
	f.boot(f.cfg)
}

// crash loses whatever is not in the file yet.
func (f *fixture) crash() {
	f.db.Intercept(faults["lost"])
	f.Close()
	f.boot(f.cfg)
}

func (f *fixture) backup() string {
	path := filepath.Join(f.t.TempDir(), "copy")
	must(f.t, f.db.Backup(path))
	return path
}

func (f *fixture) restore(path string) {
	f.Close()
	must(f.t, os.Rename(path, f.cfg.Path))
	f.boot(f.cfg)
}

// skip moves the clock on, and prunes.
func (f *fixture) skip(d time.Duration) {
	must(f.t, f.settle())
	f.skipped.Add(int64(d))
	for more := true; more; {
		var err error
		more, err = f.prune()
		must(f.t, err)
	}
}

// call returns a claim whose key is first given to the current boot.
func (f *fixture) call(key string) Claim {
	return Claim{Key: Key{Caller: "agent", Capability: "bank/transfer", IdempotencyKey: key}, DecisionID: "decision-" + key, FirstBoot: f.cfg.Boot}
}

func (f *fixture) wantTicket(c Claim) *Ticket {
	f.t.Helper()
	ticket, outcome, err := f.Claim(impatient(), c)
	if ticket == nil || outcome != nil || err != nil {
		f.t.Fatalf("got %v, %v; want a ticket", outcome, err)
	}
	return ticket
}

func (f *fixture) run(c Claim, answer string) {
	f.t.Helper()
	f.wantTicket(c).Finish(Outcome{Message: []byte(answer)})
}

func (f *fixture) wantOutcome(c Claim, answer string) {
	f.t.Helper()
	first := c.DecisionID
	c.DecisionID = "repeat"
	ticket, outcome, err := f.Claim(impatient(), c)
	if ticket != nil || err != nil || string(outcome.Message) != answer || outcome.DecisionID != first {
		f.t.Fatalf("got ticket %t, %.80v, %v; want %.80q from %s", ticket != nil, outcome, err, answer, first)
	}
	clear(outcome.Message) // it is the caller's to change
}

func (f *fixture) wantRefusal(c Claim, reason wire.Reason, text string) {
	f.t.Helper()
	ticket, outcome, err := f.Claim(impatient(), c)
	refusal, ok := errors.AsType[*wire.Refusal](err)
	if ticket != nil || outcome != nil || !ok || refusal.Reason != reason || !strings.Contains(refusal.Message, text) {
		f.t.Fatalf("got ticket %t, outcome %t, %v; want %s with %q", ticket != nil, outcome != nil, err, reason, text)
	}
}

func (f *fixture) wantState(c Claim, state string) Status {
	f.t.Helper()
	status, err := f.Status(c.Key, c.FirstBoot)
	if err != nil || status.State != state {
		f.t.Fatalf("status %v, %v; want %s", status, err, state)
	}
	return status
}

func (f *fixture) number(query string) (n int) {
	f.t.Helper()
	must(f.t, f.db.Write(func(tx *sqlite.Tx) error { return tx.QueryRow(query).Scan(&n) }))
	return n
}

// wantTotals checks the running totals against the rows.
func (f *fixture) wantTotals() {
	f.t.Helper()
	must(f.t, f.settle())
	const (
		kept    = `SELECT * FROM callers`
		counted = `SELECT caller, count(*), coalesce(sum(length(message)), 0) FROM claims LEFT JOIN outcomes USING (id) GROUP BY caller`
		orphans = `SELECT id FROM outcomes EXCEPT SELECT id FROM claims`
	)
	for _, query := range []string{kept + " EXCEPT " + counted, counted + " EXCEPT " + kept, orphans} {
		if n := f.number("SELECT count(*) FROM (" + query + ")"); n != 0 {
			f.t.Fatalf("%d rows from %s", n, query)
		}
	}
}

// impatient returns a context with which Claim does not wait for a running call.
func impatient() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
