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
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"irca/gateway/store"
	"irca/identity/det"
	"irca/internal/cow"
	"irca/internal/policy"
	"irca/internal/wire"
)

// A Snapshot is one revision. It never changes.
type Snapshot struct {
	Revision uint64
	Policy   *policy.Policy // with the digests of Approvals
	Denials  policy.Denials
	Records  cow.Map[wire.Denial, *Record] // of the same
	Keys     *Keyring
	Signer   *det.Signer

	Approvals []store.Review // of definitions that are not pinned yet, oldest first

	position                store.Position
	serials                 uint64 // given out so far
	policyText, keyringText []byte
	filePolicy              *policy.Policy
	approved                map[string][]string // digests by node
	rejected                map[[3]string]bool  // by node, name and digest
}

var errOvertaken = errors.New("another gateway has made a revision")

// A State is safe for concurrent use.
type State struct {
	store *store.Store
	now   func() time.Time

	current  atomic.Pointer[Snapshot]
	lastRead atomic.Pointer[time.Time]

	changing sync.Mutex // orders changes. Reads go on while one waits for another gateway's

	mu         sync.Mutex    // orders reads of the store, so that revisions only advance
	begun      atomic.Uint64 // reads so far
	readErr    error         // of the last
	changed    func(*Snapshot)
	unreviewed func() error
}

// Open loads the mesh in s, or creates one with the given policy file.
func Open(s *store.Store, file PolicyFile, now func() time.Time) (*State, error) {
	st := &State{store: s, now: now, changed: func(*Snapshot) {}, unreviewed: func() error { return nil }}
	st.current.Store(&Snapshot{})
	if err := st.Refresh(); err != nil || st.Current().Revision > 0 {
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
	if err := s.Create(file.Text, encoded); err != nil && !errors.Is(err, store.ErrNotEmpty) { // another gateway was first
		return nil, err
	}
	return st, st.Refresh()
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

// BeforeApprovalsEnd has load called before a revision that ends an approval is
// published, to fetch the pin that another gateway has put in its place.
func (s *State) BeforeApprovalsEnd(load func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unreviewed = load
}

// Refresh reads the store. Callers that wait together share one read.
func (s *State) Refresh() error {
	begun := s.begun.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.begun.Load() == begun {
		s.begun.Add(1)
		s.readErr = s.read()
	}
	return s.readErr
}

func (s *State) read() error {
	started, old := s.now(), s.Current()
	mesh, err := s.store.MeshAfter(old.position)
	if err != nil {
		return fmt.Errorf("read the store: %w", err)
	}
	if mesh == nil {
		s.lastRead.Store(&started)
		return nil
	}
	if mesh.Revision < old.Revision {
		return fmt.Errorf("the store went back from revision %d to %d, which would undo revocations: restore it with `irca restore`", old.Revision, mesh.Revision)
	}
	next, err := old.successor(mesh)
	if err == nil && slices.ContainsFunc(old.Approvals, func(a store.Review) bool { return !slices.Contains(next.approved[a.Node], a.Digest) }) {
		err = s.unreviewed()
	}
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
	s.changing.Lock()
	defer s.changing.Unlock()
	if err := s.Refresh(); err != nil {
		return nil, err
	}
	for {
		err := s.store.Change(func(next store.Change) error {
			if next.Revision != s.Current().Revision+1 {
				return errOvertaken
			}
			return edit(s.Current(), next)
		})
		if readErr := s.Refresh(); err == nil || errors.Is(err, errOvertaken) && readErr != nil {
			return s.Current(), readErr
		} else if !errors.Is(err, errOvertaken) {
			return s.Current(), err
		}
	}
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
	s.Revision, s.position, s.policyText, s.keyringText = mesh.Revision, mesh.Position, mesh.Policy, mesh.Keyring
	s.setDenials(mesh.DenialList)
	return &s, nil
}
