package store

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"irca/internal/wire"
)

const rivals = 16

var now = time.Unix(5_000_000_000, 0) // past what 32 bits hold

// race has rivals try at once, half of them at each gateway, and returns how many won.
func race(a, b *Store, try func(s *Store, rival string) bool) int {
	var group sync.WaitGroup
	var won atomic.Int64
	for i := range rivals {
		group.Go(func() {
			if try([]*Store{a, b}[i%2], fmt.Sprint(i)) {
				won.Add(1)
			}
		})
	}
	group.Wait()
	return int(won.Load())
}

func enrol(t *testing.T, s *Store, node, id string) Applicant {
	applicant := Applicant{Node: node, Instance: id, PublicKey: []byte("key\x00" + id), TokenHash: []byte(id)}
	check(t, s.AddJoinToken(applicant.TokenHash, node, now.Add(time.Hour)))
	must(s.Admit(applicant, now))
	return applicant
}

func approval(id string) Approval {
	return Approval{Identity: "same", Approval: wire.Approval{ID: id, Caller: "agent", Capability: "bank/pay", Call: []byte(`{"a":"\\?é"}`), Filed: now, Expires: now.Add(time.Hour)}}
}

func never(Approval) bool { return false }

func testJoinToken(t *testing.T, a, b *Store) {
	check(t, a.AddJoinToken([]byte("token"), "bank", now.Add(time.Hour)))
	if won := race(a, b, func(s *Store, rival string) bool {
		_, err := s.Admit(Applicant{Node: "bank", Instance: rival, PublicKey: []byte(rival), TokenHash: []byte("token")}, now)
		if err != nil && !errors.Is(err, ErrTokenUsed) {
			t.Error(err)
		}
		return err == nil
	}); won != 1 {
		t.Errorf("%d instances enrolled", won)
	}
	if _, err := b.Admit(Applicant{Node: "bank", Instance: "new"}, now); !errors.Is(err, ErrTokenUnknown) {
		t.Errorf("with no token: %v", err)
	}
}

func testApproval(t *testing.T, a, b *Store) {
	filed := race(a, b, func(s *Store, rival string) bool { return must(s.FileApproval(approval(rival), never)).ID == rival })
	pending := must(b.UnannouncedApprovals(now, 10))[0]
	announced := race(a, b, func(s *Store, _ string) bool { return must(s.BeginAnnouncement(pending, now.Add(time.Minute))) })
	pending.State = wire.ApprovalGranted
	decided := race(a, b, func(s *Store, _ string) bool { return must(s.DecideApproval(pending.Approval, now)) })
	spend := func(s *Store, decision string) bool {
		return must(s.SpendApproval("bank/pay", wire.Spend{Caller: "agent", ApprovalID: pending.ID, DecisionID: decision}, now))
	}
	if spent := race(a, b, spend); filed != 1 || announced != 1 || decided != 1 || spent != 1 {
		t.Errorf("filed %d times, announced %d, decided %d and spent %d", filed, announced, decided, spent)
	}
	winner := must(a.Approval(pending.ID, now)).Decision
	if !spend(b, winner) {
		t.Error("the decision that spent it could not ask again")
	}
	if !must(b.RestoreApproval("bank/pay", wire.Spend{ApprovalID: pending.ID, DecisionID: winner})) || !spend(a, "later") {
		t.Error("it was not given back")
	}
	check(t, a.PruneApprovals(now.Add(time.Hour)))
	if _, err := b.Approval(pending.ID, now); !errors.Is(err, ErrNoApproval) {
		t.Errorf("once it has expired: %v", err)
	}
}

func testRevisions(t *testing.T, a, b *Store) {
	if err := b.Create([]byte("other"), []byte("other")); !errors.Is(err, ErrNotEmpty) {
		t.Errorf("a second mesh: %v", err)
	}
	var taken sync.Map
	if won := race(a, b, func(s *Store, rival string) bool {
		return s.Change(func(c Change) error {
			if err := c.Deny(Denial{Denial: wire.Denial{Kind: wire.KindRole, Name: rival}}); err != nil || rival == "3" {
				return errors.New("undone")
			}
			if _, twice := taken.LoadOrStore(c.Revision, true); twice {
				t.Errorf("revision %d was made twice", c.Revision)
			}
			return nil
		}) == nil
	}); won != rivals-1 {
		t.Errorf("%d changes were made", won)
	}
	if mesh := must(b.Mesh(1)); mesh.Revision != rivals || len(mesh.Denials) != rivals-1 || string(mesh.Keyring) != "the private keys" || must(a.Mesh(rivals)) != nil {
		t.Errorf("got %+v", mesh)
	}
}

func testRetirement(t *testing.T, a, b *Store) {
	bank, operator := enrol(t, a, "bank", "one"), enrol(t, a, "operator/audit", "two")
	check(t, a.Change(func(c Change) error {
		if nodes := must(c.Nodes()); !slices.Equal(nodes, []string{"bank"}) {
			t.Errorf("the nodes are %q", nodes)
		}
		return errors.Join(c.Deny(Denial{Denial: wire.Denial{Kind: wire.KindInstance, Name: "one", Node: "bank"}}), c.Retire("bank", now))
	}))
	if _, err := b.Admit(bank, now); !errors.Is(err, ErrRetired) {
		t.Errorf("a renewal: %v", err)
	}
	if r := must(b.Revocations(Position{})); !slices.Equal(r.Retired, []string{"one"}) || len(r.Denials) != 1 || !r.Denials[0].Expires.Equal(now) {
		t.Errorf("got %+v", r)
	}
	if !slices.Equal(must(b.InstanceKey("bank", "one")), bank.PublicKey) || len(must(b.Instances())) != 0 || len(must(b.OperatorKeys())[operator.Node]) != 1 {
		t.Error("the keys are not as they were left")
	}
}

func testRegistrations(t *testing.T, a, b *Store) {
	enrol(t, a, "bank", "one")
	check(t, a.Register("bank", "one", []byte("registration"), nil, map[string]string{"pay": "1", "score": "1"}))
	check(t, b.Pin("bank", map[string]string{"pay": "2"}))
	if pins := must(a.Pins())["bank"]; !maps.Equal(pins, map[string]string{"pay": "2", "score": "1"}) {
		t.Errorf("the pins are %v", pins)
	}
	if !must(b.Instances())[0].Serving {
		t.Error("it does not serve")
	}
	for _, forget := range []bool{false, true} {
		check(t, b.Deregister("one", forget))
		if i := must(a.Instances())[0]; i.Serving || (i.Registration == nil) != forget {
			t.Errorf("with forget %v: %+v", forget, i)
		}
	}
}

func testBackup(t *testing.T, s, restored *Store) {
	enrol(t, s, "bank", "one")
	enrol(t, s, "agent", "two")
	check(t, s.Register("bank", "one", []byte("registration"), nil, map[string]string{"pay": "1"}))
	check(t, s.KeepAccepted("bank", map[string]Definition{"pay": {"1", []byte(`{"name":"pay"}`)}}))
	check(t, s.Change(func(c Change) error {
		return errors.Join(c.Retire("agent", now), c.AddReviews(Review{"bank", "pay", "2", true, now}),
			c.exec(`INSERT INTO attestations VALUES ('three', 'bank', ?, NULL, 1)`, []byte("key")))
	}))
	must(s.FileApproval(approval("id"), never))
	var grants []PastGrant
	for i := range 1001 { // more than one statement's
		grants = append(grants, PastGrant{PlacementKey("agent", "bank/pay", fmt.Sprint(i)), "agent", "one", now})
	}
	check(t, s.PlaceAgain(grants))

	path := filepath.Join(t.TempDir(), "backup")
	check(t, s.Backup(path))
	file := must(Open(path))
	defer file.Close()
	check(t, file.CopyTo(restored))
	if err := file.CopyTo(restored); !errors.Is(err, ErrNotEmpty) {
		t.Errorf("a second copy: %v", err)
	}
	original := must(s.Mesh(0))
	original.mark = "" // which is of one database
	if !reflect.DeepEqual(original, must(restored.Mesh(0))) || keysOf(t, restored) != len(grants) {
		t.Error("the mesh or the count of keys differs")
	}
	var names []string
	check(t, file.read(func(tx transaction) (err error) {
		names, err = column(tx, `SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT IN ('mesh', 'placement_counts', 'denial_edits')`)
		return err
	}))
	for _, name := range names {
		if was, is := dump(t, s, name), dump(t, restored, name); len(was) == 0 || !slices.Equal(was, is) {
			t.Errorf("%s had %.200q, and has %.200q", name, was, is)
		}
	}
}

func dump(t *testing.T, s *Store, name string) (rows []string) {
	for _, table := range tables {
		if table.name != name {
			continue
		}
		check(t, s.read(func(tx transaction) error {
			return tx.Each(`SELECT * FROM `+name, func(row scanner) error {
				cells, err := cellsOf(row, table.columns)
				rows = append(rows, fmt.Sprint(cells))
				return err
			})
		}))
	}
	slices.Sort(rows)
	return rows
}

func testPods(t *testing.T, a, b *Store) {
	var winner string
	if won := race(a, b, func(s *Store, rival string) bool {
		isNew, err := s.AdmitAttested(Applicant{Node: "bank", Instance: rival, PublicKey: []byte(rival)}, "pod", now, now.Add(time.Hour))
		if err == nil && isNew {
			winner = rival
		} else if !errors.Is(err, ErrPodTaken) {
			t.Errorf("got %v, %v", isNew, err)
		}
		return err == nil
	}); won != 1 || !must(b.IsAttested(winner)) {
		t.Fatalf("%d keys enrolled", won)
	}
	if !must(a.DropDeparted(now.Add(2*time.Hour), now)) || len(must(b.InstanceIDs())) > 0 || string(must(b.InstanceKey("bank", winner))) != winner {
		t.Error("the instance should be gone, and its key kept")
	}
}
