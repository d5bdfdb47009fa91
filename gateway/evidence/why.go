package evidence

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"irca/identity"
	"irca/internal/audit"
	"irca/internal/wire"
)

const (
	// MaxTrail bounds a trail: a scoped DET or a trace can have any number of calls.
	MaxTrail = 1000

	// maxSearches reach from an outcome to its grant, by that one's key to the
	// other tries, to their approval, and to their outcomes.
	maxSearches = 5
)

// ErrUnknownID means that no record has the id.
var ErrUnknownID = errors.New("no record has this id")

// An Explanation is what the logs say of an id.
type Explanation struct {
	ID      string   `json:"id"`
	Refusal *Refusal `json:"refusal,omitzero"` // if the id is a refusal's

	Chain []*Step `json:"chain,omitempty"` // the trail's calls, as a tree

	Trail      []Entry `json:"trail"`
	Truncated  bool    `json:"truncated,omitzero"`  // to the first MaxTrail records
	Unreadable int     `json:"unreadable,omitzero"` // lines with an id of the trail that are no records

	Unanswered []string `json:"unanswered,omitzero"` // other gateways, whose logs are not in the trail
}

// A Refusal says who asked for what, what they were told, and why.
type Refusal struct {
	Time       time.Time   `json:"time"`
	By         string      `json:"by"` // the name of the log
	Caller     string      `json:"caller,omitzero"`
	Instance   string      `json:"instance,omitzero"`
	Capability string      `json:"capability,omitzero"`
	Reason     wire.Reason `json:"reason"`
	Cause      string      `json:"cause"`

	// Told is the caller's message where that hides the cause. Other messages
	// are the cause, or may quote arguments and so are not recorded.
	Told string `json:"told,omitzero"`

	det string
}

// Why explains the id of a refusal, a decision, a DET, an approval or a trace.
func (logs Logs) Why(id string) (*Explanation, error) {
	x := &Explanation{ID: id}
	found := related{trace: id, ids: map[string]bool{id: true}, keys: map[keyUse]bool{}}
	for range maxSearches {
		if err := x.search(logs, found); err != nil {
			return nil, err
		}
		if !found.follow(x.Trail) {
			break
		}
	}
	if len(x.Trail) == 0 && x.Unreadable == 0 {
		return nil, ErrUnknownID
	}
	background, err := logs[:1].background(x.Trail)
	if err == nil && x.Refusal != nil && x.Refusal.Reason == wire.Revoked {
		var revocations []Entry
		revocations, err = logs[:1].revocationsBehind(x.Refusal)
		background = append(background, revocations...)
	}
	x.Trail = inCausalOrder(append(background, x.Trail...))
	x.Chain = chainOf(x.Trail)
	return x, err
}

// search replaces the trail with the records that are known to be related.
func (x *Explanation) search(logs Logs, found related) error {
	x.Trail, x.Unreadable = nil, 0
	for e, err := range logs.Entries(found.filter()) {
		if _, isDamage := errors.AsType[*audit.Damage](err); isDamage {
			x.Unreadable++
			continue
		} else if err != nil {
			return err
		}
		if !found.has(e) {
			continue
		}
		if len(x.Trail) == MaxTrail {
			x.Truncated = true
			break
		}
		// The gateway's own word goes before what an instance says under the same id.
		if e.Event == audit.Refused && e.ID == x.ID && (x.Refusal == nil || e.Log == logs[0].Name) {
			x.Refusal = refusalOf(e)
		}
		x.Trail = append(x.Trail, e)
	}
	return nil
}

func refusalOf(e Entry) *Refusal {
	r := &Refusal{Time: e.Time, By: e.Log, Caller: e.Caller, Instance: e.Instance, Capability: e.Capability, Reason: e.Reason, Cause: e.Detail, det: e.DET}
	if kind, _ := identity.ParseHolder(e.Caller); e.Reason == wire.NotFound && e.Capability != "" && kind == identity.Node {
		r.Told = wire.Absent(e.Capability, "").Message
	}
	return r
}

// related is what ties records to an id.
type related struct {
	trace string          // only the one asked for: a call does not bring in its whole trace
	ids   map[string]bool // of refusals, decisions, DETs and approvals
	keys  map[keyUse]bool
}

// A keyUse is an idempotency key, which ties the tries of one call together.
type keyUse struct{ caller, capability, key string }

func (r related) filter() audit.Filter {
	ids := maps.Clone(r.ids)
	for use := range r.keys {
		ids[use.key] = true
	}
	return audit.Filter{AnyID: ids}
}

func (r related) has(e Entry) bool {
	return r.ids[e.ID] || r.ids[e.DET] || r.ids[e.ApprovalID] || e.TraceID == r.trace || r.keys[keyUse{e.Caller, e.Capability, e.Key}] ||
		e.Event == audit.Refused && e.TraceID == "" && r.ids[e.Parent] // the answer to a filing
}

// follow adds what the trail refers to, and reports whether any of it is new.
func (r related) follow(trail []Entry) bool {
	before := len(r.ids) + len(r.keys)
	for _, e := range trail {
		if e.TraceID == r.trace && e.ParamsDigest == "" && e.Log != audit.GatewayName {
			continue // a scoped DET's other calls belong to other traces
		}
		r.ids[e.ID], r.ids[e.DET], r.ids[e.ApprovalID] = true, true, true
		if e.Key != "" {
			r.keys[keyUse{e.Caller, e.Capability, e.Key}] = true
		}
	}
	delete(r.ids, "")
	return len(r.ids)+len(r.keys) > before
}

// background returns the records of the definitions and the policies under which
// the gateway decided: of each, the last one before its first use.
func (logs Logs) background(trail []Entry) ([]Entry, error) {
	type subject struct{ capability, digest string }
	firstUse := map[subject]uint64{}
	atRevision := map[uint64]Entry{} // an ingress names a revision, and not its policy
	use := func(s subject, e Entry) { firstUse[s] = cmp.Or(firstUse[s], e.Seq) }
	for _, e := range trail {
		if e.Log == audit.GatewayName && (e.Event == audit.Granted || e.Event == audit.Refused) {
			use(subject{e.Capability, e.SchemaDigest}, e)
			use(subject{digest: e.PolicyDigest}, e) // an older refusal names none, and gets the one in force
		} else if e.Log != audit.GatewayName && e.Revision != 0 {
			atRevision[e.Revision] = Entry{}
		}
	}
	if len(firstUse)+len(atRevision) == 0 {
		return nil, nil
	}
	chosen := map[subject]Entry{}
	for e, err := range logs.Entries(audit.Filter{Events: []audit.Event{audit.Advertised, audit.PolicyLoaded, audit.Started}}) {
		if _, isDamage := errors.AsType[*audit.Damage](err); isDamage {
			continue
		} else if err != nil {
			return nil, err
		}
		subjects := []subject{{digest: e.PolicyDigest}, {}}
		if e.Event == audit.Advertised {
			subjects = []subject{{e.Capability, e.SchemaDigest}}
		}
		for revision := range atRevision {
			if e.Event != audit.Advertised && e.Revision <= revision && e.PolicyDigest != atRevision[revision].PolicyDigest {
				atRevision[revision] = e
			}
		}
		for _, s := range subjects {
			if e.Seq < firstUse[s] {
				chosen[s] = e
			}
		}
	}
	entries := slices.Collect(maps.Values(chosen))
	for _, e := range atRevision {
		if e.PolicyDigest != "" && !slices.ContainsFunc(entries, func(other Entry) bool { return other.PolicyDigest == e.PolicyDigest }) {
			entries = append(entries, e)
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Seq, b.Seq) })
	return slices.Compact(entries), nil
}

// inCausalOrder sorts by time, except that nothing comes before its grant,
// as it would from a host whose clock is behind.
func inCausalOrder(trail []Entry) []Entry {
	granted := map[string]time.Time{}
	for _, e := range trail {
		if e.Event == audit.Granted && e.Log == audit.GatewayName {
			granted[e.ID], granted[e.DET] = e.Time, e.Time
		}
	}
	at := func(e Entry) time.Time {
		if grant := cmp.Or(granted[e.ID], granted[e.DET]); e.Time.Before(grant) {
			return grant.Add(time.Nanosecond)
		}
		return e.Time
	}
	slices.SortStableFunc(trail, func(a, b Entry) int { return at(a).Compare(at(b)) })
	return trail
}
