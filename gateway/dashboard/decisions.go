package dashboard

import (
	"irca/gateway/evidence"
	"irca/internal/audit"
)

// maxDecisions is how many records one poll gets: the latest.
const maxDecisions = 3 * maxRows // a call has three

func (d *Dashboard) decisions(v *Visit) (any, error) {
	filter := audit.Filter{Caller: v.query.Get("caller"), Events: []audit.Event{audit.Refused, audit.WouldRefuse}}
	if v.query.Get("only") != "refusals" {
		filter.Events = append(filter.Events, audit.Granted, audit.Dispatched, audit.Completed, audit.Repeated, audit.Discovered,
			audit.ApprovalRequested, audit.Approved, audit.Rejected, audit.Revoked, audit.Unrevoked, audit.Rotated,
			audit.PolicyLoaded, audit.PolicyRejected, audit.Diverged)
	}
	span := d.Feed.Read(v.query.Get("after"))
	records, more := span.Last(maxDecisions, filter)
	return struct {
		Records []evidence.Entry `json:"records"`
		Next    string           `json:"next"`
		Gap     bool             `json:"gap"` // the records may not continue those of the last answer
	}{records, span.Next, more || span.Missed || span.Foreign}, nil
}
