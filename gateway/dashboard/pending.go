package dashboard

import (
	"github.com/go-json-experiment/json/jsontext"

	"irca/gateway/store"
	"irca/internal/wire"
)

func (d *Dashboard) pending(v *Visit) (any, error) {
	all, err := d.Undecided(v.State)
	if err != nil {
		return nil, err
	}
	var answer struct {
		Calls       page[wire.Pending] `json:"calls"`
		Definitions page[wire.Pending] `json:"definitions"`
		Rejected    page[wire.Pending] `json:"rejected"`
		Revoked     page[store.Denial] `json:"revoked"`
		Accepted    jsontext.Value     `json:"accepted,omitzero"` // what the held definition that was asked for would replace
	}
	id := v.query.Get("id")
	for _, p := range all {
		p.Call = nil // arguments are for those who approve, and a link only views
		switch {
		case id == "":
			p.Definition = nil
		case id != p.ID:
			continue
		case p.Kind == wire.PendingDefinition:
			if answer.Accepted, err = d.accepted(v, p.Capability); err != nil {
				return nil, err
			}
		}
		switch {
		case p.Kind == wire.PendingCall:
			answer.Calls.add(p)
		case p.Rejected:
			answer.Rejected.add(p)
		default:
			answer.Definitions.add(p)
		}
	}
	for _, denial := range v.State.Denied() {
		if !denial.IsWithdrawal() {
			answer.Revoked.add(denial)
		}
	}
	return answer, nil
}

func (d *Dashboard) accepted(v *Visit, name string) (jsontext.Value, error) {
	capability, err := wire.ParseCapability(name)
	if err != nil {
		return nil, err
	}
	accepted, err := d.Registry.Accepted(v.State.Policy, capability)
	return accepted.JSON, err
}
