// Package policy reads the operator's policy file and decides who may see and
// call what. The file is described in docs/policy.md.
//
// The gateway holds a [Policy] and sends each sidecar its own [Node]. Both then
// decide with [Rule.Admit], so they cannot disagree. Nothing in this package
// changes after it is built, and callers must not modify the slices they get.
package policy

import (
	"cmp"
	"slices"
	"strings"

	"irca/internal/wire"
)

const defaultTenant = "default"

// The values of the updates key.
const (
	updatesReview = "review"
	updatesAuto   = "auto"
)

// A Policy is a valid policy file. It is safe for concurrent use.
type Policy struct {
	TrustDomain string

	// Digest is "sha256:" and the hash of what the file says. Comments, order,
	// anchors and formatting do not change it.
	Digest string

	// byPrefix files each entry under the text before its first wildcard, so
	// that a lookup meets only the entries that could match.
	byPrefix map[string][]*entry
}

// An entry is one key under nodes. Its exported fields make up the digest, and
// are zero where the file is silent.
type entry struct {
	Glob    string      `json:"glob"`
	Grant   Grant       `json:"grant"`
	Updates string      `json:"updates,omitzero"`
	Digests []string    `json:"digests,omitzero"`
	Tools   []ToolEntry `json:"tools,omitzero"`

	tenantLine, updatesLine, criticalLine int
}

// Node merges every entry that matches name. It reports false if the name is
// invalid, if no entry matches, or if those that do disagree on the tenant.
func (p *Policy) Node(name string) (*Node, bool) {
	if wire.CheckName(name) != nil {
		return nil, false
	}
	entries := p.matching(name)
	tenant, rival := statedTenants(entries)
	if len(entries) == 0 || rival != nil {
		return nil, false
	}
	n := &Node{Name: name, Grant: Grant{Tenant: defaultTenant}, AutoUpdate: autoUpdater(entries) != nil}
	if tenant != nil {
		n.Grant.Tenant = tenant.Grant.Tenant
	}
	for _, e := range entries {
		n.Grant.Channels = append(n.Grant.Channels, e.Grant.Channels...)
		n.Grant.Roles = append(n.Grant.Roles, e.Grant.Roles...)
		n.Digests = append(n.Digests, e.Digests...)
		n.Tools = append(n.Tools, e.Tools...)
	}
	n.Grant.Channels, n.Grant.Roles, n.Digests = toSet(n.Grant.Channels), toSet(n.Grant.Roles), toSet(n.Digests)
	slices.SortStableFunc(n.Tools, compareTools)
	return n, true
}

// matching returns the entries for name, in an order that the file's does not affect.
func (p *Policy) matching(name string) []*entry {
	var entries []*entry
	for end := range len(name) + 1 {
		for _, e := range p.byPrefix[name[:end]] {
			if match(e.Glob, name) {
				entries = append(entries, e)
			}
		}
	}
	return entries
}

// statedTenants returns the first entry that states a tenant, and the first
// that states another.
func statedTenants(entries []*entry) (first, rival *entry) {
	for _, e := range entries {
		if e.Grant.Tenant == "" {
			continue
		}
		first = cmp.Or(first, e)
		if e.Grant.Tenant != first.Grant.Tenant {
			return first, e
		}
	}
	return first, nil
}

// autoUpdater returns an entry that says auto, unless another says review.
func autoUpdater(entries []*entry) *entry {
	var auto *entry
	for _, e := range entries {
		switch e.Updates {
		case updatesReview:
			return nil
		case updatesAuto:
			auto = e
		}
	}
	return auto
}

func compareTools(a, b ToolEntry) int { return strings.Compare(a.Glob, b.Glob) }

// toSet sorts list in place and drops its repeats.
func toSet(list []string) []string {
	slices.Sort(list)
	return slices.Clip(slices.Compact(list))
}
