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

	Operators []Operator // sorted by name

	entries  []*entry // sorted by glob
	channels map[string]channel
	approved map[string][]string // digests by node, beyond those of the file

	// byPrefix files each entry under the text before its first wildcard, so
	// that a lookup meets only the entries that could match.
	byPrefix map[string][]*entry
}

// An entry is one key under nodes. Its exported fields make up the digest, and
// are zero where the file is silent.
type entry struct {
	Glob      string          `json:"glob"`
	Grant     Grant           `json:"grant"`
	Updates   string          `json:"updates,omitzero"`
	Digests   []string        `json:"digests,omitzero"`
	Tools     []ToolEntry     `json:"tools,omitzero"`
	Publisher string          `json:"publisher,omitzero"`
	Trust     Trust           `json:"trust,omitzero"`
	Inspect   *NodeInspection `json:"inspect,omitzero"`

	ServiceAccounts []string `json:"service_accounts,omitzero"`
	SPIFFEIDs       []string `json:"spiffe_ids,omitzero"`

	at           place
	criticalLine int
}

// A channel is one key under the top-level channels.
type channel struct {
	MinTrust Trust `json:"min_trust,omitzero"`

	at place
}

// Node merges every entry that matches name. It reports false if the name is
// invalid, if no entry matches, or if those that do disagree on the tenant or the publisher.
func (p *Policy) Node(name string) (*Node, bool) {
	if wire.CheckName(name) != nil {
		return nil, false
	}
	entries := p.matching(name)
	tenant, rivalTenant := stated(entries, tenantOf)
	publisher, rivalPublisher := stated(entries, publisherOf)
	if len(entries) == 0 || rivalTenant != nil || rivalPublisher != nil {
		return nil, false
	}
	n := &Node{Name: name, Grant: Grant{Tenant: defaultTenant}, AutoUpdate: autoUpdater(entries) != nil}
	if tenant != nil {
		n.Grant.Tenant = tenant.Grant.Tenant
	}
	n.Digests = slices.Clone(p.approved[name])
	if publisher != nil {
		n.Publisher = publisher.Publisher
	}
	for _, e := range entries {
		if e.Trust != "" && (n.Trust == "" || !e.Trust.Meets(n.Trust)) {
			n.Trust = e.Trust
		}
		n.Grant.MinTrust = mostGuarded(n.Grant.MinTrust, e.Grant.MinTrust, tiers...)
		if e.Inspect != nil {
			n.Inspect = append(n.Inspect, *e.Inspect)
		}
		n.Grant.Channels = append(n.Grant.Channels, e.Grant.Channels...)
		n.Grant.Roles = append(n.Grant.Roles, e.Grant.Roles...)
		n.Digests = append(n.Digests, e.Digests...)
		n.Tools = append(n.Tools, e.Tools...)
	}
	n.Grant.Channels, n.Grant.Roles, n.Digests = toSet(n.Grant.Channels), toSet(n.Grant.Roles), toSet(n.Digests)
	slices.SortStableFunc(n.Tools, compareTools)
	n.Trust, n.Grant.MinTrust = n.Trust.unlessLowest(), n.Grant.MinTrust.unlessLowest()
	if len(p.channels) > 0 {
		for _, c := range n.Reach() {
			if !n.Trust.Meets(p.channels[c].MinTrust) {
				n.Barred = append(n.Barred, c)
			}
		}
	}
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

func tenantOf(e *entry) string    { return e.Grant.Tenant }
func publisherOf(e *entry) string { return e.Publisher }

// stated returns the first entry that states a value, and the first that states another.
func stated(entries []*entry, value func(*entry) string) (first, rival *entry) {
	for _, e := range entries {
		if value(e) == "" {
			continue
		}
		first = cmp.Or(first, e)
		if value(e) != value(first) {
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

func compareTools(a, b ToolEntry) int {
	return cmp.Or(strings.Compare(a.Glob, b.Glob), strings.Compare(a.path(), b.path()))
}

// toSet sorts list in place and drops its repeats.
func toSet(list []string) []string {
	slices.Sort(list)
	return slices.Clip(slices.Compact(list))
}
