package registry

import "irca/identity/det"

// stillMatters is how long a silent instance may hold DETs that it would honour.
const stillMatters = 2 * det.Lifetime

// Progress counts the instances that enforce a revision, and names those that may not.
func (r *Registry) Progress(revision uint64) (acknowledged int, behind []string) {
	now := r.now()
	for _, n := range *r.nodes.Load() {
		for _, i := range n.instances {
			switch s := i.presence.Load(); {
			case s.left || now.Sub(s.at) > stillMatters:
			case s.revision >= revision:
				acknowledged++
			default:
				behind = append(behind, n.name+"/"+i.id)
			}
		}
	}
	return acknowledged, behind
}
