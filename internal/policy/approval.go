package policy

import "slices"

// MayNeedApproval reports whether Judge could answer NeedsApproval.
func (r Rule) MayNeedApproval() bool {
	return slices.ContainsFunc(r.conditions, func(c condition) bool { return c.key == keyApproval && !c.RecordOnly })
}
