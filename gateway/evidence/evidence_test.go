package evidence

import (
	"crypto/ed25519"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"irca/internal/audit"
	"irca/internal/wire"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A rig is a gateway's log and mirrors, and one instance whose clock is an hour behind.
type rig struct {
	*Mirrors
	t       *testing.T
	data    string
	sidecar *audit.Log
	sender  Sender
	passed  atomic.Int64 // at the mirrors
}

func newRig(t *testing.T, limits audit.Limits) *rig {
	r := &rig{t: t, data: t.TempDir()}
	open := func(dir, name string, skew time.Duration) (*audit.Log, ed25519.PublicKey) {
		public, key, _ := ed25519.GenerateKey(nil)
		log, err := audit.Open(audit.Config{Dir: dir, Name: name, Key: key, Now: func() time.Time { return time.Now().Add(skew) }})
		check(t, err)
		t.Cleanup(func() { log.Close() })
		return log, public
	}
	limits.Now = func() time.Time { return time.Now().Add(time.Duration(r.passed.Load())) }
	r.Mirrors = &Mirrors{Dir: audit.Dir(r.data), Limits: limits, Logger: slog.New(slog.DiscardHandler)}
	r.Audit, _ = open(r.Dir, audit.GatewayName, 0)
	r.sender = Sender{Node: "bank", Instance: "1"}
	r.sidecar, r.sender.Key = open(t.TempDir(), "bank.1", -time.Hour)
	return r
}

func (r *rig) write(log *audit.Log, records ...audit.Record) {
	last := len(records) - 1
	for i := range last {
		check(r.t, log.Append(&records[i]))
	}
	check(r.t, log.Commit(&records[last]))
}

func (r *rig) ship() error {
	after, err := r.Accept(r.sender, nil)
	for err == nil {
		var batch []byte
		if batch, err = r.sidecar.Batch(after, 4<<10); batch == nil {
			break
		}
		after, err = r.Accept(r.sender, batch)
	}
	return err
}

func (r *rig) logs() Logs {
	logs, err := Open(r.data)
	check(r.t, err)
	return logs
}

func TestAMirrorGoesWhenNothingCameForTheRetention(t *testing.T) {
	for _, restarted := range []bool{false, true} {
		r := newRig(t, audit.Limits{Retention: time.Hour})
		check(t, r.ship())
		if restarted {
			r.open.Clear()
		}
		for _, want := range []int{2, 1} {
			r.passed.Add(int64(40 * time.Minute))
			if check(t, r.Prune()); len(r.logs()) != want {
				t.Fatalf("after %v: %v, want %d logs", time.Duration(r.passed.Load()), r.logs(), want)
			}
		}
		if check(t, r.ship()); len(r.logs()) != 2 || !r.logs().Verify(Trust{}).OK {
			t.Errorf("the instance came back: %+v", r.logs().Verify(Trust{}))
		}
	}
}

func TestARevokedInstanceCannotPushOutItsRecords(t *testing.T) {
	r := newRig(t, audit.Limits{MaxBytes: 64 << 10})
	r.sender.Revoked = true
	r.write(r.sidecar, audit.Record{Event: audit.Dispatched, ID: "last"})
	check(t, r.ship())
	r.write(r.sidecar, slices.Repeat([]audit.Record{{Event: audit.Dispatched}}, 3000)...)
	if err := r.ship(); !wire.IsRefusal(err, wire.Revoked) {
		t.Errorf("the flood: %v, want revoked", err)
	}
	_, err := r.logs().Why("last")
	check(t, err)
}

func TestAMirrorTakesOnlyItsOwnLog(t *testing.T) {
	r := newRig(t, audit.Limits{})
	r.sender.Instance = "2"
	if err := r.ship(); !wire.IsRefusal(err, wire.Malformed) {
		t.Errorf("another's name: %v, want malformed", err)
	}
	r.sender.Instance, r.sender.Key = "1", make([]byte, ed25519.PublicKeySize)
	if err := r.ship(); !wire.IsRefusal(err, wire.Malformed) || len(r.logs()) != 1 {
		t.Errorf("another's key: %v and %v, want malformed and no mirror", err, r.logs())
	}
}

func TestVerifyHoldsKeysAgainstTheStore(t *testing.T) {
	r := newRig(t, audit.Limits{})
	check(t, r.ship())
	pins := map[string]string{audit.GatewayName: r.logs().Verify(Trust{}).Logs[0].Key}
	for problem, stored := range map[string][]byte{"": r.sender.Key, "the store has 00": make([]byte, 32), "no such instance": nil} {
		report := r.logs().Verify(Trust{Pins: pins, Store: func(string) ([]byte, error) { return stored, nil }})
		if report.OK != (problem == "") || !strings.Contains(strings.Join(report.Problems, ""), problem) {
			t.Errorf("got %q, want %q", report.Problems, problem)
		}
	}
	check(t, os.Rename(filepath.Join(r.Dir, "bank.1"), filepath.Join(r.Dir, "bank.2")))
	if r.logs().Verify(Trust{}).OK {
		t.Error("a mirror verifies under another's name")
	}
}

func TestATrailIsInOrderDespiteClocksAndKeepsToItsCaller(t *testing.T) {
	r := newRig(t, audit.Limits{})
	call := func(event audit.Event, id, caller string) audit.Record {
		return audit.Record{Event: event, ID: id, DET: "det" + id, Caller: caller, Capability: "bank/pay", Key: "k", SchemaDigest: "s2", PolicyDigest: "p2"}
	}
	r.write(r.Audit,
		audit.Record{Event: audit.Started, ID: "old", PolicyDigest: "p1"},
		audit.Record{Event: audit.Advertised, ID: "old", Capability: "bank/pay", SchemaDigest: "s1"},
		audit.Record{Event: audit.PolicyLoaded, PolicyDigest: "p2"},
		audit.Record{Event: audit.Advertised, Capability: "bank/pay", SchemaDigest: "s2"},
		call(audit.Granted, "a", "agent"), call(audit.Granted, "other", "clerk"), call(audit.Granted, "b", "agent"),
		audit.Record{Event: audit.PolicyLoaded, ID: "later", PolicyDigest: "p2"})
	r.write(r.sidecar, call(audit.Dispatched, "a", "agent"), audit.Record{Event: audit.Completed, ID: "a"}, call(audit.Repeated, "b", "agent"))
	check(t, r.ship())
	for _, id := range []string{"a", "b", "deta", "detb"} {
		x, err := r.logs().Why(id)
		check(t, err)
		var got []string
		for _, e := range x.Trail {
			got = append(got, string(e.Event)+":"+e.ID)
		}
		if want := "policy_loaded: advertised: granted:a dispatched:a completed:a granted:b repeated:b"; strings.Join(got, " ") != want {
			t.Errorf("why %s:\n%v, want\n%v", id, got, want)
		}
	}
}

func TestALongTrailIsCutAndKeepsItsRefusal(t *testing.T) {
	r := newRig(t, audit.Limits{})
	r.write(r.Audit, append(slices.Repeat([]audit.Record{{Event: audit.Dispatched, DET: "scoped"}}, MaxTrail+1), audit.Record{Event: audit.Refused, ID: "no", DET: "scoped"})...)
	x, err := r.logs().Why("no")
	if check(t, err); x.Refusal == nil || !x.Truncated || len(x.Trail) != MaxTrail {
		t.Errorf("refusal %v, truncated %t, %d records", x.Refusal, x.Truncated, len(x.Trail))
	}
}
