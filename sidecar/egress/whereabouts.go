package egress

import (
	"cmp"
	"context"
	"crypto/sha256"
	"sync"

	"irca/internal/hop"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

// maxWhereabouts bounds what is remembered. A full table starts again, which costs only time.
const maxWhereabouts = 16_384

// maxSought is how many instances one request may ask.
const maxSought = 256

// whereabouts remembers which instance has a task, or a stream without a session.
type whereabouts struct {
	mu        sync.Mutex
	instances map[[sha256.Size]byte]string
}

func (w *whereabouts) get(key [sha256.Size]byte) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.instances[key]
}

func (w *whereabouts) put(key [sha256.Size]byte, instance string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.instances == nil || len(w.instances) >= maxWhereabouts {
		w.instances = map[[sha256.Size]byte]string{}
	}
	w.instances[key] = instance
}

// sought returns the task or the event that ties r to one instance, or "".
func (r request) sought() string {
	if len(r.Tasks) > 0 {
		return r.Tasks[0]
	}
	return cmp.Or(r.Related, r.http.Header.Get(mcp.LastEventHeader))
}

func (d *delivery) soughtKey(node, sought string) [sha256.Size]byte {
	return sha256.Sum256([]byte(wire.Owner(node, d.Behalf().UserName()) + "\x00" + sought))
}

// fetch delivers to any instance.
func (e *Egress) fetch(ctx context.Context, d delivery, send func(link) (*hop.Response, error)) (resp *hop.Response, err error) {
	err = e.deliver(ctx, d, func(l link) (err error) {
		resp, err = send(l)
		return err
	})
	return resp, err
}

// seek delivers to the one instance that knows what is sought. Its ledger is the only
// record, so an egress that does not remember asks each in turn: the others run nothing.
func (e *Egress) seek(ctx context.Context, d delivery, node, sought string, send func(link) (*hop.Response, error)) (*hop.Response, error) {
	key := d.soughtKey(node, sought)
	d.Instance = e.peers.whereabouts.get(key)
	var absent *hop.Response
	instances := 0
	for {
		var resp *hop.Response
		var asked link
		err := e.deliver(ctx, d, func(l link) (err error) {
			asked = l
			resp, err = send(l)
			return err
		})
		switch {
		case absent != nil && wire.IsRefusal(err, wire.UpstreamUnavailable) && asked.Authorization == nil && len(d.without) >= instances: // all have been asked
			return absent, nil
		case d.Instance != "" && wire.IsRefusal(err, wire.UpstreamUnavailable):
			d.Instance = "" // the others' answers show whether the gateway still counts it
			continue
		case err != nil:
			return nil, err
		case resp.Header.Get(mcp.ElsewhereHeader) == "":
			e.peers.whereabouts.put(key, asked.Target.Instance)
			return resp, nil
		}
		body, err := hop.ReadAll(resp, 64<<10)
		if err != nil {
			return nil, err
		}
		instances = max(instances, asked.Instances)
		absent, d.Unused = hop.Reply(resp.Status, "", body), asked.DecisionID
		absent.Header = resp.Header
		if d.Instance, d.without = "", append(d.without, asked.Target.Instance); len(d.without) == maxSought || d.fresh && len(d.without) >= instances {
			return absent, nil
		}
	}
}
