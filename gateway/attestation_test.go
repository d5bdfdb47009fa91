package gateway

import (
	"context"
	"fmt"
	"testing"

	"irca/internal/wire"
)

func TestStrangersDoNotCrowdOutRenewals(t *testing.T) {
	g := newRig(t)
	ask := func(pool platformPool, address string, meanwhile func()) error {
		return g.askPlatform(&request{ctx: t.Context(), address: address}, pool, func(context.Context) error { meanwhile(); return nil })
	}
	refused := func(address string) bool { return wire.IsRefusal(ask(strangers, address, func() {}), wire.RateLimited) }
	var hold func(open int)
	hold = func(open int) {
		if open == maxPlatformCallsPerAddress && (!refused("0") || refused("other")) {
			t.Error("one address must be limited, and no other with it")
		}
		if open < maxPlatformCalls {
			check(t, ask(strangers, fmt.Sprint(open/maxPlatformCallsPerAddress), func() { hold(open + 1) }))
			return
		}
		if !refused("other") {
			t.Error("strangers have no limit together")
		}
		check(t, ask(knownKeys, "0", func() {}))
	}
	hold(0)
}
