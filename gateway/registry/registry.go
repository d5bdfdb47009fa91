// Package registry knows which instances are alive, what they offer, and which
// of it a caller may see.
package registry

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"irca/gateway/store"
	"irca/identity"
	"irca/internal/policy"
	"irca/internal/wire"
)

// Limits on a registration's channels and versions, which other nodes' requests pay for.
const maxNames, maxNameSize = 256, 256

// A Registry is safe for concurrent use. Readers never wait for a registration.
type Registry struct {
	store   *store.Store
	now     func() time.Time
	sharing *sharing // nil for a lone gateway

	mu    sync.Mutex              // orders writers, so that memory changes in the order that the store did
	nodes atomic.Pointer[[]*node] // sorted by name, and replaced on each change
	swept map[[2]string]bool      // by node and id: enrolled, and left out of nodes until they are heard from
	kept  map[string]keptNode     // by name
}

// Open loads the registry. Instances that were serving get one lease to reconnect in.
func Open(s *store.Store, now func() time.Time) (*Registry, error) {
	stored, err := s.Instances()
	if err != nil {
		return nil, err
	}
	pins, err := s.Pins()
	if err != nil {
		return nil, err
	}
	ofNode := map[string][]store.Instance{}
	for name := range pins {
		ofNode[name] = nil
	}
	for _, each := range stored {
		ofNode[each.Node] = append(ofNode[each.Node], each)
	}
	var sorted []*node
	for _, name := range slices.Sorted(maps.Keys(ofNode)) {
		sorted = append(sorted, &node{name: name, pins: pins[name]})
	}
	if err := onEveryCore(sorted, func(n *node) error {
		for _, each := range ofNode[n.name] {
			i, err := loadInstance(each, n, now())
			if err != nil {
				return fmt.Errorf("stored instance %s of %s: %w", each.ID, each.Node, err)
			}
			n.instances = n.with(i).instances
		}
		return nil
	}); err != nil {
		return nil, err
	}
	r := &Registry{store: s, now: now, swept: map[[2]string]bool{}, kept: map[string]keptNode{}}
	r.nodes.Store(&sorted)
	return r, nil
}

func onEveryCore(nodes []*node, job func(*node) error) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, n := range nodes {
		group.Go(func() error { return job(n) })
	}
	return group.Wait()
}

func loadInstance(stored store.Instance, of *node, now time.Time) (*instance, error) {
	i := &instance{id: stored.ID}
	if stored.Registration != nil {
		var registration wire.Registration
		err := json.Unmarshal(stored.Registration, &registration)
		if err == nil {
			i, err = newInstance(stored.ID, registration, of)
		}
		if err != nil {
			return nil, err
		}
	}
	i.serving, i.stored = stored.Serving, sha256.Sum256(stored.Registration)
	i.presence = newPresence(sign{at: now, boot: i.target.Boot, left: !stored.Serving, assumed: true})
	return i, nil
}

func newInstance(id string, r wire.Registration, of *node) (*instance, error) {
	if _, _, err := net.SplitHostPort(r.Address); err != nil || len(r.Address) > 300 {
		return nil, errors.New("address must be host:port")
	}
	if r.Boot == "" || len(r.Boot) > wire.MaxBoot {
		return nil, fmt.Errorf("boot must be 1 to %d bytes", wire.MaxBoot)
	}
	for _, names := range [][]string{r.Channels, r.Versions} {
		if len(names) > maxNames || slices.ContainsFunc(names, func(name string) bool { return len(name) > maxNameSize }) {
			return nil, fmt.Errorf("channels and versions may each have %d entries of %d bytes", maxNames, maxNameSize)
		}
	}
	if s := r.Source; s != nil && (s.Name == "" || max(len(s.Name), len(s.Version), len(s.Author)) > wire.MaxSourceField) {
		return nil, fmt.Errorf("a source needs a name, and each of its fields may have %d bytes", wire.MaxSourceField)
	}
	tools, err := parseCatalogue(r, of)
	target := wire.Target{Node: of.name, Instance: id, Address: r.Address, Boot: r.Boot, Versions: r.Versions}
	return &instance{id: id, serving: true, target: target, channels: policy.Channels(r.Channels), tools: tools, source: r.Source, unsigned: len(r.Signature) == 0}, err
}

func byName(n *node, name string) int { return cmp.Compare(n.name, name) }

// find returns the named node, or nil.
func (r *Registry) find(name string) *node {
	nodes := *r.nodes.Load()
	if at, found := slices.BinarySearchFunc(nodes, name, byName); found {
		return nodes[at]
	}
	return nil
}

// node returns the named node, which is empty if it is not known.
func (r *Registry) node(name string) *node {
	if n := r.find(name); n != nil {
		return n
	}
	return &node{name: name}
}

func (r *Registry) publish(n *node) {
	nodes := slices.Clone(*r.nodes.Load())
	if at, found := slices.BinarySearchFunc(nodes, n.name, byName); found {
		nodes[at] = n
	} else {
		nodes = slices.Insert(nodes, at, n)
	}
	r.nodes.Store(&nodes)
}

// Enrolled adds an instance that the store has admitted.
func (r *Registry) Enrolled(node, id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.add(node, id)
}

func (r *Registry) add(node, id string) {
	delete(r.swept, [2]string{node, id})
	if n := r.node(node); n.instance(id) == nil {
		r.publish(n.with(&instance{id: id, presence: newPresence(sign{at: r.now(), left: true, assumed: true})}))
	}
}

// revive returns an instance, also if it was swept or has just enrolled at another gateway.
func (r *Registry) revive(peer identity.Peer) *instance {
	if i := r.node(peer.Name).instance(peer.Instance); i != nil {
		return i
	}
	_ = r.Sync() // its next heartbeat is another chance
	r.mu.Lock()
	swept := r.swept[[2]string{peer.Name, peer.Instance}]
	r.mu.Unlock()
	if swept {
		r.Enrolled(peer.Name, peer.Instance)
	}
	return r.node(peer.Name).instance(peer.Instance)
}

// A Change is what a registration altered.
type Change struct {
	Advertised []*Definition // that no instance of the node had
	Held       []string      // names of the instance's tools whose definitions are not accepted
	Repinned   bool
}

// Register puts an instance in service. If anything differs from what it had
// registered, record is called first, and an error from it changes nothing.
func (r *Registry) Register(p *policy.Policy, peer identity.Peer, registration wire.Registration, record func(Change) error) (Change, error) {
	if err := r.Sync(); err != nil {
		return Change{}, err
	}
	r.revive(peer)
	added, err := newInstance(peer.Instance, registration, r.node(peer.Name))
	if err == nil && strings.ContainsRune(registration.Boot, 0) { // not in newInstance: what is stored must load
		err = errors.New("boot must have no NUL")
	}
	if err != nil {
		return Change{}, wire.Refuse(wire.Malformed, "the registration is not valid: %v", err)
	}
	encoded, err := json.Marshal(registration)
	if err != nil {
		return Change{}, err
	}
	added.stored = sha256.Sum256(encoded)

	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.node(peer.Name)
	replaced := before.instance(peer.Instance)
	rules, inPolicy := p.Node(peer.Name)
	if replaced == nil || !inPolicy {
		return Change{}, wire.Refuse(wire.PolicyDenied, "instance %s of %s is not part of this mesh: enrol it again", peer.Instance, peer.Name)
	}
	added.presence = replaced.presence
	after, pins := before.with(added), before.repinned(rules, added.tools)
	if pins != nil {
		after.pins = pins
	}
	change := Change{Repinned: pins != nil}
	var previous *Definition // resources have an offer for each of their rules
	for _, offer := range after.offers(p) {
		if !slices.Contains(offer.instances, added) || added.tools[offer.Definition.Name] == nil || offer.Definition == previous {
			continue
		}
		previous = offer.Definition
		if before.definition(offer.Definition) == nil {
			change.Advertised = append(change.Advertised, offer.Definition)
		}
		if !offer.accepted {
			change.Held = append(change.Held, offer.Definition.Name)
		}
	}
	if !replaced.serving || replaced.stored != added.stored || change.Repinned {
		if err := r.keepAccepted(before, p); err != nil { // this may be the last instance that has them
			return Change{}, err
		}
		if err := record(change); err != nil {
			return Change{}, err
		}
		if err := r.store.Register(peer.Name, peer.Instance, encoded, before.pins, pins); errors.Is(err, store.ErrPinsMoved) {
			return Change{}, wire.Refuse(wire.StaleState, "%v; register again", err)
		} else if err != nil {
			return Change{}, err
		}
		after.index(p) // so that no search waits for it
		r.publish(after)
	}
	alive := sign{at: r.now(), boot: registration.Boot}
	if last := added.presence.Load(); last.boot == alive.boot {
		alive.revision = last.revision
	}
	r.note(peer.Name, added, alive)
	return change, nil
}

// Deregister takes an instance out of service, and reports whether it was in it.
func (r *Registry) Deregister(peer identity.Peer, leaving bool) (bool, error) {
	if err := r.Sync(); err != nil {
		return false, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.node(peer.Name)
	i := n.instance(peer.Instance)
	if i != nil && leaving {
		r.note(n.name, i, sign{at: r.now(), boot: i.presence.Load().boot, left: true})
	}
	if i == nil || !i.serving {
		return false, nil
	}
	stopped := *i
	stopped.serving = false
	r.publish(n.with(&stopped)) // even if the store fails: no more calls should go there
	err := r.store.Deregister(i.id, false)
	if err != nil && r.sharing != nil {
		r.sharing.cursor = store.Cursor{} // or this gateway alone would miss that it registers again
	}
	return true, err
}

// Sweep forgets long-silent instances. Their keys stay good. It also forgets those that the store no longer has.
func (r *Registry) Sweep() error {
	if err := r.Sync(); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	stored, err := r.store.InstanceIDs()
	if err != nil {
		return err
	}
	maps.DeleteFunc(r.swept, func(key [2]string, _ bool) bool { return !stored[key[1]] })
	for _, n := range *r.nodes.Load() {
		for _, i := range n.instances {
			if !stored[i.id] {
				r.publish(r.node(n.name).without(i.id))
				continue
			}
			if r.now().Sub(i.presence.Load().at) < forgetAfter {
				continue
			}
			if i.tools != nil {
				if err := r.store.Deregister(i.id, true); err != nil {
					return err
				}
			}
			r.swept[[2]string{n.name, i.id}] = true
			r.publish(r.node(n.name).without(i.id))
		}
	}
	return nil
}

// Pins returns a node's pinned digests by tool name. The map must not be changed.
func (r *Registry) Pins(node string) map[string]string { return r.node(node).pins }

// An Edition equals a later one of the same node only if its pins, instances and tools are as they were.
type Edition struct{ of *node }

// Edition returns that of a node.
func (r *Registry) Edition(node string) Edition { return Edition{r.find(node)} }
