package state

import (
	"crypto/ed25519"
	"slices"
	"testing"
	"time"

	"irca/internal/wire"
)

func TestAKeyVerifiesParentsForAsLongAsAChainLasts(t *testing.T) {
	now := time.Now()
	first, err := newKeyring("bank.example", now)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		leaked, want bool
		after        time.Duration
	}{{false, true, wire.MaxChainLifetime}, {false, false, outlivesChains}, {true, false, 0}} {
		keys, err := first.rotated(false, now)
		if err == nil {
			keys.RetiredDET = nil // as Expire leaves it
			keys, err = keys.rotated(c.leaked, now)
		}
		if err != nil {
			t.Fatal(err)
		}
		if got := slices.ContainsFunc(keys.ParentKeys(now.Add(c.after)), func(k ed25519.PublicKey) bool { return k.Equal(first.DET.Public()) }); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
