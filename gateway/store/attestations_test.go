package store

import (
	"errors"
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
