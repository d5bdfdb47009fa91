package policy

import (
	"errors"

	"irca/internal/wire"
)

// Why a caller is not eligible. These are for operators: to the caller, the
// capability does not exist.
var (
	ErrTenant  = errors.New("the caller and the capability are in different tenants")
	ErrChannel = errors.New("the caller shares no channel with the capability")
	ErrRole    = errors.New("the caller lacks a role that the capability requires")
	ErrTrust   = errors.New("the capability's node is trusted less than the caller or their channel demands")
)

// A Rule is what the policy says of one capability.
type Rule struct {
	Tenant     string
	Channels   []string   // sorted; the caller needs one
	Roles      [][]string // the caller needs one from each list
	Effect     wire.Effect
	Binding    wire.Binding
	AutoUpdate bool     // a new or changed definition needs no review
	Examples   []string // intents that should find the capability
	Publisher  string
	Trust      Trust // of the capability's node; never empty

	// These never hide the capability. Every member of each list applies.
	Disclose    []string // paths of the arguments that the gateway sees, sorted
	Rates       []Rate
	Inspections []Inspection
	conditions  []condition
	agent       []*AgentTerms

	barred []string // would be in Channels, but demand more trust
}

// Admit decides whether caller may see and call the capability, and returns the
// first channel that they share. It is the mesh's one test of eligibility. It
// runs for each capability in each search, so it never allocates.
func (r Rule) Admit(caller Grant) (channel string, err error) {
	if r.Tenant == "" || r.Tenant != caller.Tenant {
		return "", ErrTenant
	}
	channel, ok := firstShared(r.Channels, caller.Channels)
	if !ok {
		if _, ok := firstShared(r.barred, caller.Channels); ok {
			return "", ErrTrust
		}
		return "", ErrChannel
	}
	if !r.Trust.Meets(caller.MinTrust) {
		return "", ErrTrust
	}
	for _, roles := range r.Roles {
		if _, ok := firstShared(roles, caller.Roles); !ok {
			return "", ErrRole
		}
	}
	return channel, nil
}
