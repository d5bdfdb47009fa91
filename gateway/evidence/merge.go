package evidence

import (
	"slices"

	"irca/internal/audit"
)

// Merge adds what a gateway has found. Records of its own log are put under
// gateway@NAME, unless name is empty. Those that two mirrors have stand once.
func (x *Explanation) Merge(other *Explanation, name string) {
	relabel := func(log string) string {
		if log == audit.GatewayName && name != "" {
			return log + "@" + name
		}
		return log
	}
	if r := other.Refusal; r != nil && x.Refusal == nil && other.ID == x.ID {
		r.By, x.Refusal = relabel(r.By), r
	}
	known := len(x.Trail)
	for _, e := range other.Trail {
		e.Log = relabel(e.Log)
		if !slices.ContainsFunc(x.Trail[:known], func(had Entry) bool { return had.Seq == e.Seq && had.Log == e.Log && had.Time.Equal(e.Time) }) {
			x.Trail = append(x.Trail, e)
		}
	}
	x.Trail = inCausalOrder(x.Trail)
	x.Truncated, x.Unreadable = x.Truncated || other.Truncated, max(x.Unreadable, other.Unreadable)
}

// RefusedDET returns the id of the DET that came with the refusal that x explains, if one did.
func (x *Explanation) RefusedDET() string {
	for _, e := range x.Trail {
		if e.Event == audit.Refused && e.ID == x.ID {
			return e.DET
		}
	}
	return ""
}
