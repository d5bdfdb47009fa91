// Package state holds what the whole mesh enforces: the policy, the denials
// and the keys, as a series of revisions.
//
// The store is the only truth. A change is written there and then read back,
// so a write that landed but reported failure takes effect at the next read.
package state

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"irca/gateway/store"
	"irca/identity/det"
	"irca/internal/policy"
)

// A Snapshot is one revision. It never changes.
type Snapshot struct {
	Revision uint64
	Policy   *policy.Policy // with the digests of Approvals
	Denials  policy.Denials
	Records  []store.Denial // the denials, in the store's order
	Keys     *Keyring
	Signer   *det.Signer

	Approvals []store.Review // of definitions that are not pinned yet, oldest first

	policyText, keyringText []byte
	filePolicy              *policy.Policy
	approved                map[string][]string // digests by node
	rejected                map[[3]string]bool  // by node, name and digest
}

// A State is safe for concurrent use.
type State struct {
	store *store.Store
	now   func() time.Time

	current  atomic.Pointer[Snapshot]
	lastRead atomic.Pointer[time.Time]

	mu      sync.Mutex // orders changes and reads of the store, so that revisions only advance
	changed func(*Snapshot)
}

// Open loads the mesh in s, or creates one with the given policy file.
func Open(s *store.Store, file PolicyFile, now func() time.Time) (*State, error) {
	st := &State{store: s, now: now, changed: func(*Snapshot) {}}
	st.current.Store(&Snapshot{})
	if err := st.refresh(); err != nil || st.Current().Revision > 0 {
		return st, err
	}
	keyring, err := newKeyring(file.Policy.TrustDomain, now())
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(keyring)
	if err != nil {
		return nil, err
	}
	if err := s.Create(file.Text, encoded); err != nil {
		return nil, err
	}
	return st, st.refresh()
}

// Current returns the latest revision read.
func (s *State) Current() *Snapshot { return s.current.Load() }

// Age returns how long ago the store was last read.
func (s *State) Age() time.Duration { return s.now().Sub(*s.lastRead.Load()) }

// OnChange has changed called with each later revision, in order.
func (s *State) OnChange(changed func(*Snapshot)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changed = changed
}

// Refresh reads the store.
func (s *State) Refresh() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refresh()
}

func (s *State) refresh() error {
	started, old := s.now(), s.Current()
	mesh, err := s.store.Mesh(old.Revision)
	if err != nil {
		return fmt.Errorf("read the store: %w", err)
	}
	if mesh == nil {
		s.lastRead.Store(&started)
		return nil
	}
	next, err := old.successor(mesh)
	if err != nil {
		return err
	}
	s.current.Store(next)
	s.lastRead.Store(&started)
	s.changed(next)
	return nil
}

// change stores and publishes the revision that edit builds on the current one.
func (s *State) change(edit func(current *Snapshot, next store.Change) error) (*Snapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.refresh(); err != nil {
		return nil, err
	}
	err := s.store.Change(func(next store.Change) error { return edit(s.Current(), next) })
	if readErr := s.refresh(); err == nil {
		err = readErr
	}
	return s.Current(), err
}

// successor parses only what differs from s, so unchanged parts keep their identity.
func (s Snapshot) successor(mesh *store.Mesh) (_ *Snapshot, err error) {
	policyChanged := !bytes.Equal(mesh.Policy, s.policyText)
	if policyChanged {
		if s.filePolicy, err = policy.Parse("the stored policy", mesh.Policy); err != nil {
			return nil, err
		}
	}
	s.setReviews(mesh.Reviews, policyChanged)
	if !bytes.Equal(mesh.Keyring, s.keyringText) {
		s.Keys = new(Keyring)
		if json.Unmarshal(mesh.Keyring, s.Keys) != nil { // the error could quote a key
			return nil, errors.New("the stored keys are damaged: restore the gateway from a backup")
		}
		s.Signer = det.NewSigner(s.Keys.DET)
	}
	s.Revision, s.policyText, s.keyringText, s.Records = mesh.Revision, mesh.Policy, mesh.Keyring, mesh.Denials
	s.Denials = make(policy.Denials, len(mesh.Denials))
	for _, d := range mesh.Denials {
		s.Denials[d.Denial] = struct{}{}
	}
	return &s, nil
}
