package gateway

import (
	"errors"

	"irca/gateway/evidence"
	"irca/internal/audit"
	"irca/internal/wire"
)

// MaxRecords bounds what one request gets of the audit logs.
const MaxRecords = 50_000

// Records answers a wire.RecordsRequest.
type Records struct {
	Records   []evidence.Entry `json:"records"`
	Problems  []string         `json:"problems,omitempty"` // lines or logs that could not be read
	Truncated bool             `json:"truncated,omitzero"` // to the first MaxRecords
}

// FilterOf returns the filter that a request stands for.
func FilterOf(in wire.RecordsRequest) audit.Filter {
	filter := audit.Filter{Caller: in.Caller, Capability: in.Capability, Since: in.Since, Until: in.Until}
	if in.Refusals {
		filter.Events = []audit.Event{audit.Refused, audit.WouldRefuse}
	}
	return filter
}

// inquire lends the logs to an operator who cannot read the files. A search
// can take long, so each key gets as few at a time as it does uploads.
func (g *gateway) inquire(r *request, search func(evidence.Logs) error) error {
	if !g.uploads.Enter(r.peer.Instance) {
		return wire.Refuse(wire.RateLimited, "this key has %d searches under way; wait for one to end", maxUploadsPerInstance)
	}
	defer g.uploads.Leave(r.peer.Instance)
	logs, err := evidence.Open(g.DataDir)
	if err == nil {
		err = search(logs)
	}
	if err != nil {
		return err
	}
	return g.viewed(r)
}

func (g *gateway) why(r *request, in wire.WhyRequest) (x *evidence.Explanation, err error) {
	if in.ID == "" {
		return nil, wire.Refuse(wire.Malformed, "give an id")
	}
	err = g.inquire(r, func(logs evidence.Logs) (err error) {
		if g.sharing == nil {
			x, err = logs.Why(in.ID)
		} else {
			x, err = g.explainEverywhere(r.ctx, in.ID)
		}
		if errors.Is(err, evidence.ErrUnknownID) {
			return wire.Refuse(wire.NotFound, "%v", err)
		}
		return err
	})
	return x, err
}

func (g *gateway) records(r *request, in wire.RecordsRequest) (*Records, error) {
	found := new(Records)
	return found, g.inquire(r, func(logs evidence.Logs) error {
		for e, err := range logs.Entries(FilterOf(in)) {
			if found.Truncated = len(found.Records)+len(found.Problems) == MaxRecords; found.Truncated {
				break
			}
			if err != nil {
				found.Problems = append(found.Problems, err.Error())
			} else {
				found.Records = append(found.Records, e)
			}
		}
		return nil
	})
}
