//go:build interop

package store

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"irca/internal/postgres"
	"irca/internal/postgres/pgtest"
	"irca/internal/wire"
)

var oldKey, newKey = strings.Repeat("A", 43) + "=", strings.Repeat("Q", 43) + "="

func openShared(t *testing.T, url, keys string) *Store {
	s := must(OpenShared(Database{url, must(ParseKeys(keys))}, time.Minute))
	t.Cleanup(func() { s.Close() })
	return s
}

func init() {
	databases["postgres"] = func(t *testing.T) database {
		server := pgtest.Start(t)
		return func(t *testing.T) func() *Store {
			url := server.NewDatabase(t)
			return func() *Store { return openShared(t, url, oldKey) }
		}
	}
}

func TestSharedStore(t *testing.T) {
	server := pgtest.Start(t)
	url := server.NewDatabase(t)
	var stores [6]*Store
	var starts sync.WaitGroup
	for i := range stores { // all at once, on an empty database
		starts.Go(func() { stores[i] = openShared(t, url, oldKey) })
	}
	starts.Wait()
	a, b := stores[0], stores[1]
	check(t, a.Create([]byte("policy"), []byte("the private keys")))

	t.Run("the keys are encrypted, and their key can be replaced", func(t *testing.T) {
		var stored []byte
		check(t, a.read(func(tx transaction) error { return tx.QueryRow(`SELECT keyring FROM mesh`).Scan(&stored) }))
		if strings.Contains(string(stored), "private") {
			t.Errorf("the database has %q", stored)
		}
		for i := range stored {
			stored[i] ^= 1
			if _, err := a.unseal(stored); err == nil {
				t.Errorf("byte %d can be changed", i)
			}
			stored[i] ^= 1
		}
		later, both := openShared(t, url, newKey), openShared(t, url, newKey+" # since May\r\n"+oldKey)
		if _, err := later.Mesh(0); !errors.Is(err, ErrWrongKey) {
			t.Errorf("with another key: %v", err)
		}
		keyring := must(both.Mesh(0)).Keyring
		check(t, both.Change(func(c Change) error { return c.SetKeyring(keyring) }))
		if string(must(later.Mesh(0)).Keyring) != "the private keys" {
			t.Error("the new key does not open them")
		}
	})

	t.Run("one first catalogue is pinned", func(t *testing.T) {
		enrol(t, a, "bank", "one")
		if won := race(a, b, func(s *Store, rival string) bool {
			return s.Register("bank", "one", []byte(rival), nil, map[string]string{"pay": rival}) == nil
		}); won != 1 {
			t.Errorf("%d were", won)
		}
	})

	t.Run("news is read once", func(t *testing.T) {
		check(t, a.ShareSigns("a", SignBatch{Signs: []Sign{{Node: "bank", Instance: "one", Boot: "\x00", Revision: 7, Age: time.Hour}}, Urgent: true}))
		news := must(b.News("b", Cursor{}))
		if len(news.Nodes) != 1 || len(news.Nodes[0].Pins) != 1 || len(news.Signs) != 1 || news.Signs[0].Age.Round(time.Minute) != time.Hour {
			t.Errorf("got %+v", news)
		}
		if again := must(b.News("b", news.Next)); len(again.Nodes)+len(again.Signs) > 0 {
			t.Errorf("and then %+v", again)
		}
		roll := SignBatch{Signs: []Sign{{Instance: "one"}, {Instance: "two"}}, RollCall: true}
		check(t, errors.Join(a.ShareSigns("c", SignBatch{Signs: roll.Signs[:1]}), a.ShareSigns("a", roll), a.Prune(now)))
		if signs := must(b.News("b", Cursor{})).Signs; len(signs) != 3 {
			t.Errorf("after a roll call: %+v", signs)
		}
		pgtest.Exec(t, url, `UPDATE signs SET sent = sent - interval '1 hour'`)
		if signs := must(b.News("b", Cursor{})).Signs; signs[0].Age < time.Hour {
			t.Errorf("signs do not age: %+v", signs)
		}
		check(t, a.Prune(now))
		if len(must(b.News("b", Cursor{})).Signs) > 0 {
			t.Error("an old sign was kept")
		}
	})

	t.Run("a NUL is the caller's fault", func(t *testing.T) {
		if _, err := a.Approval("\x00", now); !wire.IsRefusal(err, wire.Malformed) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("reading migrates nothing", func(t *testing.T) {
		check(t, must(InspectShared(Database{URL: url})).Close())
		if _, err := postgres.OpenAsIs(url, len(sharedMigrations)+1); err == nil || !strings.Contains(err.Error(), "that its gateways run") {
			t.Errorf("a newer irca: %v", err)
		}
		if _, err := InspectShared(Database{URL: server.NewDatabase(t)}); err == nil || !strings.Contains(err.Error(), "no mesh") {
			t.Errorf("an empty database: %v", err)
		}
	})

	t.Run("a newer schema is refused", func(t *testing.T) {
		pgtest.Exec(t, url, `INSERT INTO irca_versions VALUES (1000)`)
		_, starting := OpenShared(Database{URL: url}, 0)
		_, running := a.Mesh(0)
		for _, err := range []error{starting, running} {
			if err == nil || !strings.Contains(err.Error(), "upgrade irca") {
				t.Errorf("got %v", err)
			}
		}
	})
}
