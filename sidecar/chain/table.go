package chain

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"irca/identity"
	"irca/identity/det"
	"irca/internal/inflight"
	"irca/internal/wire"
	"irca/xds"
)

const (
	// DefaultMaxOpen is how many calls one caller may have in flight at a server that delegates.
	DefaultMaxOpen = 64

	// maxEnded is how many calls are remembered after their answers, and as many again of those
	// that may have started a task. Each takes about 2 KiB.
	maxEnded = 8192

	// maxParents bounds how many calls of one trace are offered as a request's parent.
	maxParents = 32
)

// A Table holds the calls that one ingress has passed to its server. It is safe for concurrent use.
type Table struct {
	instance string
	state    *xds.Holder
	now      func() time.Time
	open     *inflight.Limiter

	mu      sync.Mutex
	bySpan  map[string]*entry
	byTrace map[string][]*entry // of the calls that may still be at work, oldest first
	ended   [2][]*entry         // plain calls and tasks, oldest first, so that a flood of the one keeps the other
}

type entry struct {
	Parent
	span             string
	caller, instance string
	entered          time.Time
	answered         bool
}

// NewTable returns the empty table of an instance. A maxOpen of zero means the default.
func NewTable(instance string, maxOpen int, state *xds.Holder, now func() time.Time) *Table {
	return &Table{
		instance: instance, state: state, now: now, open: inflight.New(cmp.Or(maxOpen, DefaultMaxOpen)),
		bySpan: map[string]*entry{}, byTrace: map[string][]*entry{},
	}
}

// A Call is one that an ingress has admitted.
type Call struct {
	Peer    *identity.Peer
	Token   string
	Claims  *det.Claims
	Context Context // as it came
	Traced  bool    // Context is that of the ingress's own span instead
	Task    bool    // its work may go on after its answer
}

// Enter returns the trace context to hand to the server with a call, whose span id
// is new and stands for the ingress's part in it. Call leave once the call
// has ended. One that was never sent to the server is then forgotten.
func (t *Table) Enter(call Call) (handed Context, leave func(sent bool), err error) {
	caller, claims := call.Peer.Name, call.Claims
	if !t.open.Enter(caller) {
		return Context{}, nil, wire.Refuse(wire.LoopDetected, "%s has %d calls in flight at this node, as in a loop of agents that pass on no trace context; "+
			"answer with what you have. If it is real load, an operator can raise --max-delegations", caller, t.open.Limit())
	}
	// Sampled, unless the caller says otherwise: a server that would have begun a trace of its own still records one.
	handed = Context{TraceID: claims.TraceID, SpanID: wire.NewID()[:16], Flags: "01"}
	if claims.SpansTraces() {
		handed.TraceID = cmp.Or(strings.Clone(call.Context.TraceID), wire.NewID())
	}
	if handed.TraceID == call.Context.TraceID {
		handed.Flags, handed.State = call.Context.Flags, call.Context.State
	}
	if call.Traced {
		handed = call.Context
	}
	handed.State = handed.marked(t.instance)
	e := &entry{
		Parent: Parent{DET: strings.Clone(call.Token), TraceID: handed.TraceID, Actor: claims.Actor, Visited: claims.VisitedNodes},
		span:   handed.SpanID, caller: caller, instance: call.Peer.Instance, entered: t.now(),
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.bySpan[e.span], t.byTrace[e.TraceID] = e, append(t.byTrace[e.TraceID], e)
	return handed, func(sent bool) { t.leave(e, sent, call.Task) }, nil
}

func (t *Table) leave(e *entry, sent, task bool) {
	t.open.Leave(e.caller)
	t.mu.Lock()
	defer t.mu.Unlock()
	if !sent {
		t.forget(e)
		return
	}
	ended := &t.ended[1]
	if e.answered = true; !task {
		ended = &t.ended[0]
		t.unlist(e)
	}
	*ended = append(*ended, e)
	for oldest := (*ended)[0]; oldest != e && (len(*ended) > maxEnded || t.now().Sub(oldest.entered) > wire.MaxChainLifetime); oldest = (*ended)[0] {
		t.forget(oldest)
		(*ended)[0], *ended = nil, (*ended)[1:]
	}
}

func (t *Table) forget(e *entry) {
	t.unlist(e)
	delete(t.bySpan, e.span)
}

func (t *Table) unlist(e *entry) {
	if t.byTrace[e.TraceID] = slices.DeleteFunc(t.byTrace[e.TraceID], func(other *entry) bool { return other == e }); len(t.byTrace[e.TraceID]) == 0 {
		delete(t.byTrace, e.TraceID)
	}
}

// Find implements Finder.
func (t *Table) Find(_ context.Context, c Context) (parents Parents, err error) {
	entries, err := t.entries(c)
	for _, e := range entries {
		if t.state.State().Denials.HasInstance(e.caller, e.instance) {
			return nil, wire.Refuse(wire.Revoked, "the call that this one continues came from a revoked instance of %s, so its chain cannot go on; ask an operator", e.caller)
		}
		parents = append(parents, e.Parent)
	}
	return parents, err
}

// entries goes by the span id, then by tracestate, and only then by the trace.
func (t *Table) entries(c Context) (found []*entry, err error) {
	instance, span := c.mark()
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := cmp.Or(t.bySpan[c.SpanID], t.bySpan[span]); e != nil {
		return []*entry{e}, nil
	}
	if instance == t.instance {
		return nil, wire.Refuse(wire.DETExpired, "the call that this one continues is no longer known, as it ended long ago or the sidecar has restarted; its chain cannot go on")
	}
	var tasks []*entry // which may have ended unseen, so they count only if no call is open
	for _, e := range slices.Backward(t.byTrace[c.TraceID]) {
		if e.Actor != t.byTrace[c.TraceID][0].Actor {
			return nil, wire.Refuse(wire.Malformed, "this node serves calls of this trace for several actors; pass on tracestate as well as traceparent, to say which one this call continues")
		}
		if e.answered && len(tasks) < maxParents {
			tasks = append(tasks, e)
		} else if !e.answered && len(found) < maxParents {
			found = append(found, e)
		}
	}
	if len(found) == 0 {
		return tasks, nil
	}
	return found, nil
}
