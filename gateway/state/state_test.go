package state

import (
	"crypto/ed25519"
	"errors"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"irca/gateway/store"
	"irca/internal/policy"
	"irca/internal/wire"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func file(text string) PolicyFile {
	return PolicyFile{Text: []byte(text), Policy: must(policy.Parse("policy", []byte(text)))}
}

const granting = "trust_domain: test\nnodes: {agent: {channels: [a, b], roles: [r]}}"

// open returns a state with one instance of agent enrolled, and its clock.
func open(t *testing.T) (*State, *time.Time) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	s := must(store.Open(filepath.Join(t.TempDir(), store.FileName)))
	t.Cleanup(func() { s.Close() })
	st := must(Open(s, file(granting), func() time.Time { return now }))
	if err := s.AddJoinToken([]byte("token"), "agent", now.Add(time.Hour)); err != nil {
		t.Fatal(err)
	}
	must(s.Admit(store.Applicant{Node: "agent", Instance: "one", PublicKey: []byte("key"), TokenHash: []byte("token")}, now))
	return st, &now
}

func denials(t *testing.T, s *State, want ...string) {
	t.Helper()
	if err := s.Expire(); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, d := range s.Current().Denied() {
		got = append(got, d.String())
	}
	if !slices.Equal(got, want) {
		t.Errorf("denials are %q, want %q", got, want)
	}
}

func TestAPolicyEditWithdrawsUntilOldDETsHaveExpired(t *testing.T) {
	s, now := open(t)
	must(s.SetPolicy(file("trust_domain: test\nnodes: {agent: {channels: [a]}}")))
	denials(t, s, "channel b of agent", "role r of agent")
	must(s.SetPolicy(file("trust_domain: test\nnodes: {agent: {channels: [a, b]}}")))
	*now = now.Add(outlivesDETs - time.Second)
	denials(t, s, "role r of agent")
	*now = now.Add(2 * time.Second)
	denials(t, s)

	if _, err := s.SetPolicy(file("trust_domain: other\nnodes: {}")); !errors.Is(err, ErrTrustDomain) {
		t.Errorf("another trust domain: %v", err)
	}
}

func TestARetiredInstanceIsDeniedUntilItsCertificateHasExpired(t *testing.T) {
	s, now := open(t)
	if _, _, err := s.Revoke(wire.KindNode, "agent"); err != nil {
		t.Fatal(err)
	}
	if _, _, err := s.Unrevoke(wire.KindNode, "agent", func(wire.Denial) error { return nil }); err != nil {
		t.Fatal(err)
	}
	*now = now.Add(MaxSVIDLifetime)
	denials(t, s, "instance one of agent")
	*now = now.Add(time.Hour)
	denials(t, s)
	if _, err := s.store.Admit(store.Applicant{Node: "agent", Instance: "one", PublicKey: []byte("key")}, *now); !errors.Is(err, store.ErrRetired) {
		t.Errorf("renewal: %v", err)
	}
}

func TestRotationPublishesAKeyBeforeItSignsAndAfterItStops(t *testing.T) {
	s, now := open(t)
	accepted := func(k *Keyring, key ed25519.PrivateKey) bool {
		return slices.ContainsFunc(k.VerificationKeys(), func(public ed25519.PublicKey) bool { return public.Equal(key.Public()) })
	}
	first := s.Current().Keys
	if *now = now.Add(RotationInterval - time.Second); s.RotationDue() {
		t.Error("due early")
	}
	if *now = now.Add(time.Second); !s.RotationDue() {
		t.Error("not due")
	}
	second := must(s.Rotate(false)).Keys
	if second.DET.Equal(first.DET) || !accepted(first, second.DET) || !accepted(second, first.DET) {
		t.Error("a DET could meet an ingress that lacks its key")
	}
	if third := must(s.Rotate(false)).Keys; !accepted(third, first.DET) || third.OldestIssuer > first.Issuer.Serial() {
		t.Error("a second rotation voided what is still alive")
	}

	*now = now.Add(MaxSVIDLifetime)
	denials(t, s)
	if fourth := must(s.Rotate(false)).Keys; accepted(fourth, first.DET) || fourth.OldestIssuer <= second.Issuer.Serial() {
		t.Error("old keys are trusted for ever")
	}
	before := s.Current().Keys
	if after := must(s.Rotate(true)).Keys; accepted(after, before.DET) || accepted(after, before.NextDET) || after.OldestIssuer <= before.Issuer.Serial() {
		t.Error("a leaked key is still trusted")
	}
}

func TestReadsGoOnWhileAChangeWaits(t *testing.T) {
	s, _ := open(t)
	must(s.change(func(*Snapshot, store.Change) error {
		read := make(chan error, 1)
		go func() { read <- s.Refresh() }()
		select {
		case err := <-read:
			return err
		case <-time.After(20 * time.Second):
			return errors.New("the read waits for the change")
		}
	}))
}
