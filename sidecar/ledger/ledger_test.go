package ledger

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"irca/internal/sqlite"
	"irca/internal/wire"
)

func TestRepeatGetsTheOutcome(t *testing.T) {
	f := start(t, Config{})
	c, answer := f.call("the caller's text"), []byte("done")
	other := c
	other.Fingerprint[31] = 1
	ticket := f.wantTicket(c)
	f.wantRefusal(c, wire.OutcomeUnknown, "still running")
	f.wantRefusal(other, wire.IdempotencyConflict, "other arguments")
	ticket.Finish(Outcome{Message: answer})
	ticket.Release() // too late to count
	clear(answer)
	for range 2 {
		f.wantOutcome(c, "done")
		f.wantOutcome(c, "done")
		f.wantRefusal(other, wire.IdempotencyConflict, c.DecisionID)
		f.restart()
	}
}

func TestEachPartOfAKeyCounts(t *testing.T) {
	f := start(t, Config{})
	for _, key := range []Key{
		{"alice", "bank/pay", "secret", "", ""},
		{"bob", "bank/pay", "secret", "", ""},
		{"alice", "bank/refund", "secret", "", ""},
		{"alice", "bank/pay", "secret2", "", ""},
		{"alice", "bank/pay", "secret", "", "2"},
		{"alice", "bank/pays", "ecret", "", ""},
		{"alice", "bank/pay", "secret", "teller", ""},
		{"alice", "bank/pay", "secret", "clerk", ""},
	} {
		f.run(Claim{Key: key, FirstBoot: f.cfg.Boot}, "done")
	}
	must(t, f.Close())
	if file, err := os.ReadFile(f.cfg.Path); err != nil || bytes.Contains(file, []byte("ecret")) {
		t.Error("the file holds a key's text", err)
	}
}

func TestUsersShareTheirCallersQuota(t *testing.T) {
	f := start(t, Config{MaxKeys: 1})
	c := f.call("a")
	c.Key.User = "teller"
	f.run(c, "done")
	c.Key.User = "clerk"
	f.wantRefusal(c, wire.RateLimited, "limit")
}

func TestEmptyDenies(t *testing.T) {
	if _, err := Open(Config{Path: filepath.Join(t.TempDir(), "ledger")}); err == nil {
		t.Error("opened without a boot")
	}
	f := start(t, Config{})
	f.wantRefusal(f.call(""), wire.Malformed, "idempotency key")
	c := f.call("a")
	c.FirstBoot = ""
	f.wantRefusal(c, wire.OutcomeUnknown, "no record")
}

func TestRacingRepeatsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const racers = 20
		f := start(t, Config{})
		tickets, outcomes := make(chan *Ticket, racers), make(chan *Outcome, racers)
		for range racers {
			go func() {
				switch ticket, outcome, err := f.Claim(t.Context(), f.call("a")); {
				case err != nil:
					t.Error(err)
				case ticket != nil:
					tickets <- ticket
				default:
					outcomes <- outcome
				}
			}()
		}
		winner := func() *Ticket {
			synctest.Wait()
			if len(tickets) != 1 || len(outcomes) != 0 {
				t.Fatalf("%d tickets and %d outcomes", len(tickets), len(outcomes))
			}
			return <-tickets
		}
		winner().Release()
		winner().Finish(Outcome{Failed: true, Message: []byte("no")})
		for range racers - 2 {
			if o := <-outcomes; !o.Failed || string(o.Message) != "no" || o.DecisionID != "decision-a" {
				t.Errorf("outcome %v", o)
			}
		}
	})
}

func TestStatus(t *testing.T) {
	f := start(t, Config{})
	c, before := f.call("a"), time.Now().Truncate(time.Millisecond)
	f.wantState(c, Absent)
	ticket := f.wantTicket(c)
	if s := f.wantState(c, Pending); s.DecisionID != c.DecisionID || s.Time.Before(before) || s.Time.After(time.Now()) {
		t.Errorf("status %v", s)
	}
	ticket.Release()
	f.wantState(c, Absent)
	f.run(c, "input required")
	f.wantState(c, Executed)

	c.Key.Round = "2"
	f.wantTicket(c).Release()
	f.wantState(c, Executed)
	f.wantTicket(c).Finish(Outcome{Failed: true, Message: []byte("no")})
	abandoned, unused := f.call("b"), f.call("c")
	f.wantTicket(abandoned).Abandon()
	for range 2 {
		f.wantState(c, Failed)
		f.wantState(abandoned, Unknown)
		f.wantRefusal(abandoned, wire.OutcomeUnknown, "may have run")
		f.restart()
	}
	f.wantState(unused, Unknown)
}

func TestExclusive(t *testing.T) {
	f := start(t, Config{})
	critical := func(key string) Claim {
		c := f.call(key)
		c.Exclusive, c.Transient = time.Minute, true
		return c
	}
	f.wantTicket(critical("released")).Release()
	first := critical("first")
	ticket := f.wantTicket(first)
	f.wantRefusal(critical("b"), wire.Replayed, first.DecisionID)
	ticket.Finish(Outcome{Message: []byte("done")})
	f.restart()
	f.skip(30 * time.Second)
	f.wantRefusal(critical("b"), wire.Replayed, first.DecisionID)
	f.wantOutcome(first, "done")
	for _, change := range []func(*Claim){
		func(c *Claim) { c.Key.Caller = "other" },
		func(c *Claim) { c.Key.Capability = "bank/other" },
		func(c *Claim) { c.Fingerprint[0] = 1 },
	} {
		c := critical("c")
		change(&c)
		f.run(c, "done")
	}
	f.run(f.call("keyed"), "done")
	f.skip(31 * time.Second)
	f.wantRefusal(critical("b"), wire.Replayed, "decision-keyed")
	f.skip(30 * time.Second)
	f.run(critical("b"), "done")
}

func TestKeyQuota(t *testing.T) {
	f := start(t, Config{MaxKeys: 2})
	a, other := f.call("a"), f.call("a")
	other.Key.Caller = "other"
	f.run(a, "done")
	f.wantTicket(f.call("b")).Release()
	f.run(f.call("c"), "done")
	f.run(other, "done")
	for range 2 {
		f.wantRefusal(f.call("d"), wire.RateLimited, "2 of your calls")
		f.wantOutcome(a, "done")
		f.restart()
	}
	f.skip(keyRetention + time.Minute)
	f.run(f.call("d"), "done")
	f.wantTotals()
}

func TestAnswerTooLargeToKeep(t *testing.T) {
	f := start(t, Config{MaxBytes: MaxOutcome + 4})
	largest := strings.Repeat("x", MaxOutcome)
	f.run(f.call("over the limit"), largest+"x")
	f.run(f.call("largest"), largest)
	f.run(f.call("over the quota"), "12345")
	f.run(f.call("fits"), "1234")
	f.wantTotals()
	f.wantOutcome(f.call("largest"), largest)
	f.wantOutcome(f.call("fits"), "1234")
	for _, key := range []string{"over the limit", "over the quota"} {
		f.wantRefusal(f.call(key), wire.OutcomeUnknown, "did run and succeeded")
		f.wantState(f.call(key), Executed)
	}
}

func TestRetention(t *testing.T) {
	f := start(t, Config{})
	once, repeated, running, transient := f.call("once"), f.call("repeated"), f.call("running"), f.call("transient")
	transient.Transient = true
	for _, c := range []Claim{once, repeated, transient} {
		f.run(c, "done")
	}
	ticket := f.wantTicket(running)
	f.skip(9 * time.Minute)
	f.wantState(transient, Executed)
	f.skip(2 * time.Minute)
	f.wantState(transient, Absent)

	f.skip(24*time.Hour + 48*time.Minute)
	f.wantState(once, Executed)
	f.wantOutcome(repeated, "done")
	f.skip(2 * time.Minute)
	f.wantState(once, Absent)
	f.wantState(running, Pending)

	f.skip(24 * time.Hour)
	f.wantState(repeated, Executed)
	ticket.Finish(Outcome{Message: []byte("done")})
	f.skip(24 * time.Hour)
	f.wantState(repeated, Absent)
	f.wantState(running, Executed)
}

func TestPruningRunsByItselfAndFreesSpace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, Config{})
		var pages []int
		for range 3 {
			for n := range pruneBatch + 20 {
				c := f.call(strconv.Itoa(n))
				c.Transient = true
				f.run(c, strings.Repeat("x", 2000))
			}
			time.Sleep(transientRetention + time.Minute + pruneEvery)
			synctest.Wait()
			if n := f.number(`SELECT count(*) FROM claims`); n != 0 {
				t.Fatalf("%d keys outlived their retention", n)
			}
			f.wantTotals()
			pages = append(pages, f.number(`PRAGMA page_count`))
		}
		if pages[2] > pages[0]*11/10 {
			t.Errorf("the file grew: %v pages", pages)
		}
	})
}

func TestCallersKeyOutlastsTheEgresssOfTheSameText(t *testing.T) {
	f := start(t, Config{})
	f.run(f.keyless("a"), "done")
	f.wantOutcome(f.call("a"), "done")
	f.skip(24 * time.Hour)
	f.wantState(f.call("a"), Executed)
}

func TestVersion2Opens(t *testing.T) {
	f := start(t, Config{})
	old, recent := f.call("old"), f.call("recent")
	recent.Fingerprint[0] = 1
	path := filepath.Join(t.TempDir(), "version 2")
	db, err := sqlite.Open(path, []string{schemaV1, schemaV2})
	must(t, err)
	must(t, db.Write(func(tx *sqlite.Tx) error {
		for i, c := range []Claim{old, recent} {
			h, claimed := hashClaim(c), time.Now().Add(time.Duration(i-1)*time.Hour).UnixMilli()
			_, err := tx.Exec(`INSERT INTO claims VALUES (?1, ?2, ?3, x'', ?4, ?5, ?6, ?7); INSERT INTO outcomes VALUES (?1, 0, CAST('done' AS BLOB));
				INSERT OR REPLACE INTO callers VALUES (?2, ?1, 4 * ?1)`, i+1, h.caller, h.key, h.call, c.DecisionID, claimed, f.expiry(keyRetention))
			if err != nil {
				return err
			}
		}
		return Task{ID: "task", Caller: "agent", Capability: "bank/transfer"}.insert(tx, MaxTasks)
	}))
	must(t, db.Close())
	f.restore(path)

	f.wantOutcome(old, "done")
	f.wantOutcome(recent, "done")
	twin := f.call("twin")
	twin.Fingerprint, twin.Exclusive = recent.Fingerprint, time.Minute
	f.wantRefusal(twin, wire.Replayed, recent.DecisionID)
	f.run(f.call("new"), "done")
	f.wantTotals()
	if capability, err := f.TaskOf("agent", "task"); capability != "bank/transfer" {
		t.Error("the task is lost:", err)
	}
}
