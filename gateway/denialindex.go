package gateway

import (
	"slices"
	"sync"

	"irca/gateway/registry"
	"irca/gateway/state"
	"irca/internal/policy"
	"irca/internal/wire"
)

// A denialIndex works out once what every view of a revision would otherwise look up anew.
type denialIndex struct {
	mu       sync.Mutex
	revision uint64                    // that the rest is of
	since    map[uint64][]denialChange // by earlier revision
	lost     map[string][]string       // channels that are withdrawn, by node; nil until it is needed

	listed       bool
	dets, others []indexedDenial
}

type indexedDenial struct {
	*state.Record
	grant    *policy.Grant // of the node that it names, if that is in the policy
	serves   bool          // that node has had tools
	channels []string      // that a withdrawal's node had before the edit
}

// A denialChange is how two revisions differ in a denial. One of the records may be nil.
type denialChange struct {
	denial wire.Denial
	before *state.Record
	after  indexedDenial
}

func (x *denialIndex) turnTo(s *state.Snapshot) {
	if x.revision != s.Revision {
		x.revision, x.since, x.lost = s.Revision, map[uint64][]denialChange{}, nil
		x.listed, x.dets, x.others = false, nil, nil
	}
}

func (x *denialIndex) changes(r *registry.Registry, from, to *state.Snapshot) []denialChange {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.turnTo(to)
	changes, ok := x.since[from.Revision]
	if !ok {
		for _, d := range to.Records.Changed(from.Records) {
			change := denialChange{denial: d}
			change.before, _ = from.Records.Get(d)
			if after, ok := to.Records.Get(d); ok {
				change.after = x.indexed(r, to, after)
			}
			changes = append(changes, change)
		}
		x.since[from.Revision] = changes
	}
	return changes
}

// all returns the denials of DETs, and the others.
func (x *denialIndex) all(r *registry.Registry, s *state.Snapshot) (dets, others []indexedDenial) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.turnTo(s); !x.listed {
		for d, record := range s.Records.All() {
			if d.Kind == wire.KindDET {
				x.dets = append(x.dets, indexedDenial{Record: record})
			} else {
				x.others = append(x.others, x.indexed(r, s, record))
			}
		}
		x.listed = true
	}
	return x.dets, x.others
}

func (x *denialIndex) indexed(r *registry.Registry, s *state.Snapshot, record *state.Record) indexedDenial {
	d, name := indexedDenial{Record: record}, nodeOf(record.Denial.Denial)
	var has []string
	if node, ok := s.Policy.Node(name); ok {
		d.grant, d.serves, has = &node.Grant, len(r.Pins(name)) > 0, node.Grant.Channels
	}
	if !d.IsWithdrawal() {
		return d
	}
	if x.lost == nil {
		x.lost = map[string][]string{}
		for each := range s.Records.All() {
			if each.IsWithdrawal() && each.Kind == wire.KindChannel {
				x.lost[each.Node] = append(x.lost[each.Node], each.Name)
			}
		}
	}
	d.channels = slices.Concat(x.lost[name], has)
	return d
}

func nodeOf(d wire.Denial) string {
	if d.Kind == wire.KindNode {
		return d.Name
	}
	return d.Node
}
