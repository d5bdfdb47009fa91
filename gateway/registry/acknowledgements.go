package registry

import (
	"slices"
	"time"

	"irca/identity/det"
)

// stillMatters is how long a silent instance may hold DETs that it would honour.
const stillMatters = 2 * det.Lifetime

// Progress counts the instances that enforce a revision, and names those that may not.
func (r *Registry) Progress(revision uint64) (acknowledged int, behind []string) {
	now := r.now()
	for _, n := range *r.nodes.Load() {
		for _, i := range n.instances {
			switch s := i.presence.Load(); {
			case !s.matters(now):
			case s.revision >= revision:
				acknowledged++
			default:
				behind = append(behind, n.name+"/"+i.id)
			}
		}
	}
	return acknowledged, behind
}

// Enforced reports whether Progress would name nobody, and is quick while it would name many.
func (r *Registry) Enforced(revision uint64) bool {
	now := r.now()
	isBehind := func(i *instance) bool {
		s := i.presence.Load()
		return s.matters(now) && s.revision < revision
	}
	return !slices.ContainsFunc(*r.nodes.Load(), func(n *node) bool { return slices.ContainsFunc(n.instances, isBehind) })
}

func (s *sign) matters(now time.Time) bool { return !s.left && now.Sub(s.at) <= stillMatters }
