package state

import (
	"errors"

	"irca/gateway/store"
	"irca/identity"
	"irca/internal/wire"
)

// ErrNotRevoked means that there is nothing to unrevoke.
var ErrNotRevoked = errors.New("it is not revoked")

// Revoke denies one thing, and returns the denial as it was stored. Revoking a
// node or an operator also retires its keys, so unrevoking it admits only new ones.
func (s *State) Revoke(kind wire.Kind, name string) (*Snapshot, wire.Denial, error) {
	d := store.Denial{Denial: wire.Denial{Kind: kind, Name: name}}
	revoked, err := s.change(func(_ *Snapshot, next store.Change) (err error) {
		switch kind {
		case wire.KindDET:
			d.Expires = s.now().Add(outlivesChains)
		case wire.KindInstance:
			d.Node, _, err = next.Instance(name)
		case wire.KindNode:
			err = next.Retire(name, s.now().Add(MaxSVIDLifetime+outlivesDETs))
		case wire.KindOperator:
			err = next.Retire(identity.OperatorHolder(name), s.now().Add(MaxSVIDLifetime+outlivesDETs))
		}
		if err != nil {
			return err
		}
		return next.Deny(d)
	})
	return revoked, d.Denial, err
}

// Unrevoke lifts a denial. It calls record first, so that none is lifted off the record.
func (s *State) Unrevoke(kind wire.Kind, name string, record func(wire.Denial) error) (*Snapshot, wire.Denial, error) {
	d := wire.Denial{Kind: kind, Name: name}
	lifted, err := s.change(func(current *Snapshot, next store.Change) (err error) {
		if kind == wire.KindInstance {
			var retired bool
			if d.Node, retired, err = next.Instance(name); err != nil {
				return err
			} else if retired {
				return store.ErrRetired
			}
		}
		if _, denied := current.Denials.Get(d); !denied {
			return ErrNotRevoked
		}
		if err := record(d); err != nil {
			return err
		}
		return next.Allow(d)
	})
	return lifted, d, err
}

// where returns the denials that meet a condition.
func (s *Snapshot) where(condition func(*Record) bool) (denials []wire.Denial) {
	for d, r := range s.Records.All() {
		if condition(r) {
			denials = append(denials, d)
		}
	}
	return denials
}
