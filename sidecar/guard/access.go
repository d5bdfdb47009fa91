package guard

import (
	"errors"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"irca/internal/policy"
	"irca/internal/wire"
	"irca/sidecar/ledger"
	"irca/sidecar/mcp"
	"irca/xds"
)

var (
	errNotOffered  = errors.New("the server does not offer it")
	errNotAccepted = errors.New("its definition is not accepted")
)

// absent is the answer to a request in a protocol that the upstream does not speak.
func (p *Pass) absent(cause string) error {
	if p.Tool == nil {
		return wire.Absent(p.guard.Node, cause)
	}
	return wire.Absent(p.Claims.Action, cause)
}

// startedBy returns the capability that started a task of the pass's caller.
func (p *Pass) startedBy(task string) (string, error) {
	name, err := p.guard.Ledger.TaskOf(p.Owner(), task)
	if err == nil && name == "" {
		return "", mcp.NoSuchTask()
	}
	return name, err
}

// permitsNeeds gives for what is hidden the answer that its absence would get.
func (g *Guard) permitsNeeds(s *xds.State, p *Pass) error {
	for _, name := range p.needs {
		switch err := g.reachesName(s, p, name); {
		case err == nil:
		case errors.Is(err, policy.ErrAmbiguousURI):
			return wire.Refuse(wire.Malformed, "%v", err)
		case errors.Is(err, policy.ErrRevoked):
			return wire.Refuse(wire.Revoked, "access to %s is revoked; ask an operator", g.capability(name)).Because(err.Error())
		default:
			return p.message.hidden(name, err)
		}
	}
	return nil
}

// reachesName decides whether the holder of a session reaches a capability, or "resource:" and a URI.
func (g *Guard) reachesName(s *xds.State, p *Pass, name string) error {
	offers := g.offersUnder(s)
	uri, isResource := strings.CutPrefix(name, wire.ResourcePrefix)
	if isResource {
		name = wire.Resources
	}
	if offers.byName[name] == nil {
		return errNotOffered
	}
	o := *offers.byName[name]
	if isResource {
		var err error
		if o.rule, err = offers.resources.Rule(uri); err != nil {
			return err
		}
	}
	return g.reaches(s, p, &o, p.Claims.Channels)
}

// capability returns the full name of a capability, and never a URI.
func (g *Guard) capability(name string) string {
	if wire.Namespace(name) == wire.ResourcePrefix {
		name = wire.Resources
	}
	return wire.Capability{Node: g.Node, Name: name}.String()
}

// Accepted returns those of a server's entries that the holder of a session may see, each as it
// was registered. An entry that the catalogue does not know has the catalogue read again first.
func (p *Pass) Accepted(namespace string, entries []jsontext.Value) (definitions [][]byte) {
	g := p.guard
	names, known := g.Catalogue().namesOf(entries)
	if !known {
		g.Freshness.Announce()
	}
	g.Freshness.Await(p.ctx) // also for a change that has been read, and is not registered yet
	s := g.State.State()
	offers, seen := g.offersUnder(s), make(map[*offer]bool, len(names))
	for _, name := range names {
		o := offers.byName[namespace+name]
		if o != nil && !seen[o] && wire.Namespace(o.Name) == namespace && g.reaches(s, p, o, p.Claims.Channels) == nil {
			definitions, seen[o] = append(definitions, o.Definition), true
		}
	}
	return definitions
}

// SeesResource reports whether the holder of a session may read a URI now.
func (p *Pass) SeesResource(uri string) bool {
	return uri != "" && len(uri) <= policy.MaxURI && p.guard.reachesName(p.guard.State.State(), p, wire.ResourcePrefix+uri) == nil
}

// SeesTask reports whether a task may be the caller's, and whether it certainly is and the call that started it is still allowed.
func (p *Pass) SeesTask(id string) (owned, allowed bool) {
	name, err := p.startedBy(id)
	return !wire.IsRefusal(err, wire.NotFound), err == nil && p.guard.reachesName(p.guard.State.State(), p, name) == nil
}

// HearsOfTask reports whether the caller may have news of a task. private is as in ledger.Task.
// News may come ahead of the answer that starts a task, so that of nobody's passes.
func (p *Pass) HearsOfTask(id string, private bool) bool {
	if owned, allowed := p.SeesTask(id); owned || private {
		return allowed || !owned
	}
	holder, err := p.guard.Ledger.HolderOf(p.Owner(), id)
	return err == nil && holder != ledger.Another
}
