package store

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"irca/internal/wire"
)

func TestAttestations(t *testing.T) {
	for name, start := range databases {
		t.Run(name, func(t *testing.T) {
			s, now := start(t)(t)(), time.Unix(1e9, 0)
			check(t, s.Create([]byte("policy"), []byte("keys")))
			admit := func(node, instance, pod string, wantNew bool, want error) {
				t.Helper()
				isNew, err := s.AdmitAttested(Applicant{Node: node, Instance: instance, PublicKey: []byte(instance)}, pod, now, now)
				if !errors.Is(err, want) || err == nil && isNew != wantNew {
					t.Fatalf("%s of %s in %q: new %v, %v", instance, node, pod, isNew, err)
				}
			}
			admit("bank", "gone", "pod-1", true, nil)
			admit("bank", "gone", "pod-1", false, nil)
			admit("bank", "thief", "pod-1", false, ErrPodTaken)
			admit("other", "gone", "pod-1", false, ErrOtherNode)
			admit("bank", "denied", "", true, nil)
			admit("old", "retired", "", true, nil) // any number have no pod
			check(t, s.Change(func(c Change) error {
				return errors.Join(c.Retire("old", now), c.Allow(wire.Denial{Kind: wire.KindInstance, Name: "retired", Node: "old"}),
					c.Deny(Denial{Denial: wire.Denial{Kind: wire.KindInstance, Name: "denied", Node: "bank"}}))
			}))

			later := now.Add(time.Second)
			if must(s.DropDeparted(now, now)) || !must(s.DropDeparted(later, now)) {
				t.Fatal("an instance must go after its certificate, and not before")
			}
			if ids := must(s.InstanceIDs()); len(ids) != 2 || !ids["denied"] || !ids["retired"] {
				t.Fatalf("left %v", ids)
			}
			must(s.InstanceKey("bank", "gone"))
			admit("bank", "thief", "pod-1", false, ErrPodTaken)
			admit("other", "gone", "pod-2", false, ErrOtherNode)

			must(s.DropDeparted(later, later))
			if must(s.IsAttested("gone")) || !must(s.IsAttested("denied")) {
				t.Error("a key must go with its log, unless its instance stays")
			}
			admit("bank", "denied", "", false, ErrRevoked)
			admit("old", "retired", "", false, ErrRetired)
		})
	}
}

func attest(s *Store, node, instance, pod string) error {
	_, err := s.AdmitAttested(Applicant{Node: node, Instance: instance, PublicKey: []byte(instance)}, pod, now, now)
	return err
}

func denyInstance(c Change, id string) error {
	node, _, err := c.Instance(id)
	return errors.Join(err, c.Deny(Denial{Denial: wire.Denial{Kind: wire.KindInstance, Name: id, Node: node}}))
}

func testRevivedPods(t *testing.T, a, b *Store) {
	check(t, attest(a, "bank", "mover", "pod-1"))
	path := filepath.Join(t.TempDir(), "backup")
	check(t, a.Backup(path))
	check(t, errors.Join(attest(a, "bank", "mover", "pod-2"), attest(a, "bank", "heir", "pod-1"), attest(a, "bank", "denied", "pod-3"), attest(a, "old", "retired", "")))
	check(t, a.Change(func(c Change) error {
		return errors.Join(denyInstance(c, "heir"), denyInstance(c, "denied"), c.Retire("old", now), c.Allow(wire.Denial{Kind: wire.KindInstance, Name: "retired", Node: "old"}))
	}))

	restored := must(Open(path))
	defer restored.Close()
	check(t, restored.Revive(*must(b.Revocations(Position{}))))
	if err := attest(restored, "bank", "new", "pod-3"); !errors.Is(err, ErrPodTaken) {
		t.Errorf("a new key in the revoked pod: %v", err)
	}
	if err := attest(restored, "old", "retired", ""); !errors.Is(err, ErrRetired) {
		t.Errorf("a key that was retired after the backup: %v", err)
	}
	if !must(restored.IsAttested("mover")) || !must(restored.InstanceIDs())["denied"] {
		t.Error("a key no longer needs its platform's word, or cannot be unrevoked")
	}
}

func testDepartedKeys(t *testing.T, a, b *Store) {
	check(t, errors.Join(attest(a, "bank", "denied", "pod-1"), attest(a, "old", "retired", "pod-2")))
	must(a.DropDeparted(now.Add(time.Second), now))
	check(t, a.Change(func(c Change) error { return errors.Join(denyInstance(c, "denied"), c.Retire("old", now)) }))
	if denied, retired := attest(b, "bank", "denied", "pod-3"), attest(b, "old", "retired", "pod-4"); !errors.Is(denied, ErrRevoked) || !errors.Is(retired, ErrRetired) {
		t.Errorf("got %v and %v", denied, retired)
	}
}
