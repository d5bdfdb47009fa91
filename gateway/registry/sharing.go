package registry

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"sync"
	"time"

	"irca/gateway/store"
	"irca/internal/wire"
)

// rollCallInterval is how often a gateway sends all its signs, which bounds how many a gateway that starts has to read.
const rollCallInterval = 15 * time.Second

// sharing is what a registry needs when other gateways have the same store.
type sharing struct {
	gateway  string       // this run's name among them
	cursor   store.Cursor // guarded by the registry's mu
	repinned func(node string)
	urgent   func()

	// SendSigns' alone:
	roll     map[[2]string]sign // the latest from each instance
	rollCall time.Time          // when that was last sent

	mu     sync.Mutex         // guards the rest
	unsent map[[2]string]sign // by node and id
	isNews bool               // one of them says more than that its instance is still there
}

// Share must be called before the registry of a shared store is used. Sync calls repinned
// for a node whose pins another gateway has moved, and urgent asks for a SendSigns.
func (r *Registry) Share(repinned func(node string), urgent func()) {
	r.sharing = &sharing{gateway: wire.NewID(), repinned: repinned, urgent: urgent, roll: map[[2]string]sign{}, unsent: map[[2]string]sign{}}
}

// note makes s the latest sign from an instance of node, here and soon at the other gateways.
func (r *Registry) note(node string, i *instance, s sign) {
	last := i.presence.Swap(&s)
	if r.sharing == nil {
		return
	}
	isNews := s.boot != last.boot || s.revision != last.revision || s.left != last.left || last.assumed || s.at.Sub(last.at) >= lease
	r.sharing.mu.Lock()
	r.sharing.unsent[[2]string{node, i.id}] = s
	r.sharing.isNews = r.sharing.isNews || isNews
	r.sharing.mu.Unlock()
	if isNews {
		r.sharing.urgent()
	}
}

// SendSigns tells the other gateways whom this one has heard from. It is not for concurrent use.
func (r *Registry) SendSigns() error {
	sh := r.sharing
	sh.mu.Lock()
	unsent, isNews := sh.unsent, sh.isNews
	sh.unsent, sh.isNews = map[[2]string]sign{}, false
	sh.mu.Unlock()
	maps.Copy(sh.roll, unsent)
	now := r.now()
	batch := store.SignBatch{Urgent: isNews, RollCall: now.Sub(sh.rollCall) >= rollCallInterval}
	if batch.RollCall {
		maps.DeleteFunc(sh.roll, func(_ [2]string, s sign) bool { return now.Sub(s.at) > store.KeepSigns })
		unsent = sh.roll
	}
	if len(unsent) == 0 {
		return nil
	}
	for of, s := range unsent {
		batch.Signs = append(batch.Signs, store.Sign{Node: of[0], Instance: of[1], Boot: s.boot, Revision: s.revision, Left: s.left, Age: now.Sub(s.at)})
	}
	err := r.store.ShareSigns(sh.gateway, batch)
	if err != nil {
		sh.rollCall = time.Time{} // so that the next batch has these too
	} else if batch.RollCall {
		sh.rollCall = now
	}
	return err
}

// Sync reads what other gateways have stored, if there can be any.
func (r *Registry) Sync() error {
	if r.sharing == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	read := r.now() // before, so that no sign seems younger than it is
	news, err := r.store.News(r.sharing.gateway, r.sharing.cursor)
	r.sharing.cursor = store.Cursor{} // after a failure, the database may be a standby that counts from further back
	if err != nil {
		return err
	}
	for _, stored := range news.Nodes {
		if err := r.reload(stored); err != nil {
			return err
		}
	}
	for _, s := range news.Signs {
		if r.swept[[2]string{s.Node, s.Instance}] {
			r.add(s.Node, s.Instance)
		}
		if i := r.node(s.Node).instance(s.Instance); i != nil {
			i.presence.merge(sign{at: read.Add(-s.Age), boot: s.Boot, revision: s.Revision, left: s.Left})
		}
	}
	r.sharing.cursor = news.Next
	return nil
}

// reload parses only what has changed. Retired instances stay, as they do at the gateway that retired them.
func (r *Registry) reload(stored store.Node) error {
	before := r.node(stored.Name)
	after := before
	for _, each := range stored.Instances {
		known, key := after.instance(each.ID), [2]string{stored.Name, each.ID}
		if known != nil && known.serving == each.Serving && known.stored == sha256.Sum256(each.Registration) || r.swept[key] && !each.Serving {
			continue
		}
		i, err := loadInstance(each, after, r.now())
		if err != nil {
			return fmt.Errorf("stored instance %s of %s: %w", each.ID, each.Node, err)
		}
		if known != nil {
			if known.presence.Load().assumed {
				known.presence.merge(*i.presence.Load())
			}
			i.presence = known.presence
		}
		delete(r.swept, key)
		after = after.with(i)
	}
	repinned := !maps.Equal(before.pins, stored.Pins)
	if repinned {
		after = after.without("")
		after.pins = stored.Pins
	}
	if after != before {
		r.publish(after)
	}
	if repinned {
		r.sharing.repinned(stored.Name)
	}
	return nil
}

// merge adds what another gateway has heard, which may be older than what is known.
func (p *presence) merge(s sign) {
	for {
		known := p.Load()
		merged := *known
		if known.assumed || !s.assumed && s.at.After(known.at) {
			merged = s
		}
		if !known.assumed && !s.assumed && s.boot == known.boot {
			merged.revision, merged.left = max(s.revision, known.revision), s.left || known.left
		}
		if p.CompareAndSwap(known, &merged) {
			return
		}
	}
}
