package registry

import (
	"slices"
	"strings"
	"sync"
	"time"

	"irca/gateway/search"
	"irca/gateway/state"
	"irca/internal/policy"
)

// maxViews is how many callers' views of one node are remembered: enough for a mesh of 1,000 nodes.
const maxViews = 1024

// A stock is what searches can find at one node under one policy.
type stock struct {
	offers []*Offer             // accepted tools
	shelf  func() *search.Shelf // of those, in their order; made when it is first needed

	mu    sync.Mutex
	views map[viewer]*view
}

type viewer struct{ node, channels string }

// A view holds for as long as the two things that can change under it are the same.
type view struct {
	state   *state.Snapshot // policy and denials
	healthy []bool          // of each instance
	visible *search.View    // nil if the viewer sees nothing
}

func (n *node) newStock(all []*Offer) *stock {
	s := &stock{views: map[viewer]*view{}}
	for _, offer := range all {
		if offer.isTool && offer.accepted {
			s.offers = append(s.offers, offer)
		}
	}
	s.shelf = sync.OnceValue(func() *search.Shelf {
		docs := make([]*search.Document, len(s.offers))
		for i, offer := range s.offers {
			docs[i] = offer.Definition.document(offer.Rule.Examples)
		}
		shelf := n.lastShelf.Load()
		if shelf == nil || !shelf.Holds(docs) {
			shelf = search.NewShelf(docs)
			n.lastShelf.Store(shelf)
		}
		return shelf
	})
	return s
}

// index does now what the first search of n under p would have to wait for.
func (n *node) index(p *policy.Policy) *search.Shelf { return n.under(p).stock.shelf() }

// Index does now, on every core, what the first search under p would have to wait for.
func (r *Registry) Index(p *policy.Policy) {
	_ = onEveryCore(*r.nodes.Load(), func(n *node) error { n.index(p); return nil })
}

// Shelf returns what searches can find at a node.
func (r *Registry) Shelf(p *policy.Policy, node string) *search.Shelf { return r.node(node).index(p) }

// Shelves returns what searches can find at all, with the offer of each document.
func (r *Registry) Shelves(p *policy.Policy) (shelves []*search.Shelf, offers [][]*Offer) {
	for _, n := range *r.nodes.Load() {
		if s := n.under(p).stock; len(s.offers) > 0 {
			shelves, offers = append(shelves, s.shelf()), append(offers, s.offers)
		}
	}
	return shelves, offers
}

// Searchable returns what Visible does, less some nodes, as views with the offer of each document.
func (r *Registry) Searchable(c Caller, without []string) (views []*search.View, offers [][]*Offer) {
	now, who := r.now(), viewer{c.Node, strings.Join(c.Grant.Channels, " ")}
	for _, n := range *r.nodes.Load() {
		s := n.under(c.State.Policy).stock
		if len(s.offers) == 0 || slices.Contains(without, n.name) {
			continue
		}
		if visible := s.view(c, who, n.instances, now); visible != nil {
			views, offers = append(views, visible), append(offers, s.offers)
		}
	}
	return views, offers
}

func (s *stock) view(c Caller, who viewer, instances []*instance, now time.Time) *search.View {
	current := func(v *view) bool {
		return v != nil && v.state == c.State &&
			slices.EqualFunc(instances, v.healthy, func(i *instance, was bool) bool { return i.healthy(now) == was })
	}
	s.mu.Lock()
	v := s.views[who]
	s.mu.Unlock()
	if current(v) {
		return v.visible
	}

	v = &view{state: c.State}
	for _, i := range instances {
		v.healthy = append(v.healthy, i.healthy(now))
	}
	visible, last := make([]bool, len(s.offers)), ""
	for i, offer := range s.offers {
		if offer.Capability != last && c.canCall(offer, now) {
			visible[i], last = true, offer.Capability
		}
	}
	if last != "" {
		v.visible = s.shelf().View(visible)
	}
	if current(v) { // or an instance's health has changed meanwhile
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.views, who)
		for other := range s.views { // any one makes room
			if len(s.views) < maxViews {
				break
			}
			delete(s.views, other)
		}
		s.views[who] = v
	}
	return v.visible
}

func (c Caller) canCall(offer *Offer, now time.Time) bool {
	return slices.ContainsFunc(offer.instances, func(at *instance) bool {
		_, err := c.reach(offer, at, now)
		return err == nil
	})
}
