package state

import (
	"cmp"
	"slices"

	"irca/gateway/store"
	"irca/internal/policy"
)

// A Record is a denial in force.
type Record struct {
	store.Denial

	// Serial is the record's own in this process. Serials are dense, so a set of them can be kept in bits.
	Serial uint64
}

// Denied returns the denials, sorted by kind, name and node.
func (s *Snapshot) Denied() []store.Denial {
	all := make([]store.Denial, 0, s.Records.Len())
	for _, r := range s.Records.All() {
		all = append(all, r.Denial)
	}
	slices.SortFunc(all, func(a, b store.Denial) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Node, b.Node))
	})
	return all
}

func (s *Snapshot) setDenials(list store.DenialList) {
	if !list.Edits {
		s.Denials, s.Records = policy.Denials{}, Snapshot{}.Records
	}
	denials, records := s.Denials.Draft(), s.Records.Draft()
	for _, d := range list.Denials {
		if d.Lifted {
			denials.Delete(d.Denial)
			records.Delete(d.Denial)
			continue
		}
		s.serials++
		denials.Set(d.Denial, struct{}{})
		records.Set(d.Denial, &Record{d, s.serials})
	}
	s.Denials.Map, s.Records = denials.Map, records.Map
}
