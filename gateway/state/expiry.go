package state

import (
	"slices"

	"irca/gateway/store"
)

// Expire drops the denials and retired keys that have outlived what they concern.
func (s *State) Expire() error {
	now := s.now()
	over := func(d *Record) bool { return !d.Expires.IsZero() && now.After(d.Expires) }
	spent := func(k RetiredKey) bool { return now.After(k.Until) }
	if current := s.Current(); len(current.where(over)) == 0 && !slices.ContainsFunc(current.Keys.RetiredDET, spent) {
		return nil
	}
	_, err := s.change(func(current *Snapshot, next store.Change) error {
		if err := next.Allow(current.where(over)...); err != nil {
			return err
		}
		keyring := *current.Keys
		keyring.RetiredDET = slices.DeleteFunc(slices.Clone(keyring.RetiredDET), spent)
		return setKeyring(next, &keyring)
	})
	return err
}
