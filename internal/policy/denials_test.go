package policy

import (
	"errors"
	"testing"

	"irca/internal/wire"
)

func TestDenialsAdmit(t *testing.T) {
	rule := Rule{Tenant: "t", Channels: []string{"a", "b"}, Roles: [][]string{{"r"}}}
	grant := Grant{Tenant: "t", Channels: []string{"a", "b"}, Roles: []string{"r", "s"}}
	for _, tt := range []struct {
		denial  wire.Denial
		channel string
		err     error
	}{
		{wire.Denial{Kind: wire.KindChannel, Name: "a"}, "b", nil},
		{wire.Denial{Kind: wire.KindRole, Name: "s"}, "a", nil},
		{wire.Denial{Kind: wire.KindRole, Name: "r"}, "", ErrRevoked},
		{wire.Denial{Kind: wire.KindTenant, Name: "t"}, "", ErrRevoked},
		{wire.Denial{Kind: wire.KindCapability, Name: "bank/pay"}, "", ErrRevoked},
		{wire.Denial{Kind: wire.KindRole, Name: "r", Node: "agent"}, "", ErrWithdrawn},
		{wire.Denial{Kind: wire.KindRole, Name: "r", Node: "other"}, "a", nil},
	} {
		denials := NewDenials(tt.denial)
		if channel, err := denials.Admit(rule, "bank/pay", "agent", grant); channel != tt.channel || !errors.Is(err, tt.err) {
			t.Errorf("with %s: got %q, %v; want %q, %v", tt.denial, channel, err, tt.channel, tt.err)
		}
		if _, err := denials.Admit(rule, "bank/pay", "agent", Grant{Tenant: "t"}); !errors.Is(err, ErrChannel) {
			t.Errorf("with %s, a stranger learns %v", tt.denial, err)
		}
	}
}
