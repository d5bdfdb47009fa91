package guard

import (
	"crypto/sha256"
	"errors"
	"strings"

	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/a2a"
	"irca/sidecar/ledger"
	"irca/xds"
)

// An agent's ids share the ledger's one table of owners.
const (
	agentPrefix   = "a2a "
	taskPrefix    = agentPrefix + a2a.TaskPrefix
	contextPrefix = agentPrefix + a2a.ContextPrefix
)

var errOthersTask = errors.New("the agent answered with another caller's task")

// A Delegation is a request to an agent, as it has passed every check.
type Delegation struct {
	*a2a.Request        // what the agent is to get, which may be less than was sent
	Base         string // the path at which the agent takes it
	Card         *a2a.Card
	AllowsPush   bool

	isNewContext bool
}

type agentMessage struct {
	*a2a.Request
	seeking bool
}

func (m agentMessage) method() string                 { return string(m.Operation) }
func (m agentMessage) ungoverned(bool) error          { return nil }
func (m agentMessage) canonical() []byte              { return m.Canonical() }
func (m agentMessage) fingerprint() [sha256.Size]byte { return m.Fingerprint() }
func (m agentMessage) changesTask() bool              { return m.Operation.HasEffect() && !m.Operation.IsCall() }
func (m agentMessage) isEndless() bool                { return m.Operation == a2a.Subscribe }

func (m agentMessage) round() (responses, state strictjson.Value, later bool) {
	return responses, state, false
}

func (m agentMessage) capability() string {
	if !m.Operation.IsCall() {
		return ""
	}
	return wire.Agent
}

func (m agentMessage) findNeeds(p *Pass) error {
	if p.Delegation = (&Delegation{Request: m.Request, Card: p.guard.Catalogue().Card}); p.Delegation.Card == nil {
		return p.absent("it is an MCP server, and the request is of A2A")
	}
	if p.Tool == nil {
		p.needs = []string{wire.Agent}
	} else if p.isKeyed() && m.Operation.IsSend() && p.Claims.IdempotencyKey != m.IdempotencyKey() {
		return wire.Refuse(wire.ParamsMismatch, "the DET's idempotency_key is not the messageId; get a DET for the message that you send")
	}
	return nil
}

func (m agentMessage) hidden(_ string, cause error) error {
	return wire.Refuse(wire.PolicyDenied, "the policy no longer allows what this DET was issued for; authorize again").Because(cause.Error())
}

func (m agentMessage) vet(s *xds.State, p *Pass) error {
	d := p.Delegation
	rule, err := p.guard.ruleOf(s, wire.Agent)
	if d.AllowsPush = rule.AllowsPush(); err != nil || m.Operation == a2a.GetCard {
		return err
	}
	if d.Base, err = d.Card.Base(d.Request); err != nil {
		return err
	}
	for _, limits := range rule.Reductions() {
		if d.Request, err = d.Reduce(a2a.Limits(limits)); err != nil {
			return err
		}
	}
	if d.UsesPush() && !rule.AllowsPush(d.Push...) {
		return a2a.NoPush()
	}
	for _, task := range d.Tasks() {
		if owned, err := p.OwnsTask(task); err != nil {
			return err
		} else if !owned {
			return a2a.NoSuchTask()
		}
	}
	if d.Operation.IsSend() && d.Context != "" {
		if err := p.vetContext(rule.AcceptsNewContexts() && !m.seeking); err != nil {
			return err
		}
	}
	if p.Tool == nil || !p.takeRule(s) {
		return nil
	}
	return p.judge(s, d.Arguments(), m.Arguments())
}

func (p *Pass) vetContext(mayBeNew bool) error {
	holder, err := p.guard.Ledger.HolderOf(p.Owner(), contextPrefix+p.Delegation.Context)
	switch {
	case err != nil:
		return err
	case holder == ledger.Another:
		return a2a.NoSuchContext()
	case holder == ledger.Nobody && !mayBeNew:
		return a2a.NoContextHere()
	}
	p.Delegation.isNewContext = holder == ledger.Nobody
	return nil
}

// takeContext makes a context that the caller has chosen its own, before the agent hears of it.
func (p *Pass) takeContext() error {
	if p.Delegation == nil || !p.Delegation.isNewContext {
		return nil
	}
	owned, err := p.guard.Ledger.Keep(p.own(contextPrefix + p.Delegation.Context))
	if err == nil && owned == 0 {
		return a2a.NoSuchContext()
	}
	return err
}

func (p *Pass) own(id string) ledger.Task {
	return ledger.Task{ID: id, Caller: p.Owner(), Capability: wire.Agent}
}

// OwnsTask reports whether a task of the agent is the caller's.
func (p *Pass) OwnsTask(id string) (bool, error) {
	holder, err := p.guard.Ledger.HolderOf(p.Owner(), taskPrefix+id)
	return holder == ledger.Caller, err
}

// Has reports whether a send that names sought belongs at this instance. One into another's context does, to be refused.
func (p *Pass) Has(sought string) (bool, error) {
	holder, err := p.guard.Ledger.HolderOf(p.Owner(), agentPrefix+sought)
	return holder == ledger.Caller || holder == ledger.Another && strings.HasPrefix(sought, a2a.ContextPrefix), err
}

// Received gives the caller the task and the context that the agent's answer names, where they have no
// owner. After an error the answer must be withheld. Either id may be empty.
func (p *Pass) Received(task, context string) error {
	var named []ledger.Task
	if task != "" {
		named = append(named, p.own(taskPrefix+task))
	}
	if context != "" {
		named = append(named, p.own(contextPrefix+context))
	}
	if named == nil {
		return nil
	}
	owned, err := p.guard.Ledger.Keep(named...)
	if err == nil && task != "" && owned == 0 {
		return errOthersTask
	}
	return err
}
