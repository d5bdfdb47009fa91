package egress

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	"irca/internal/hop"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/a2a"
	"irca/sidecar/chain"
	"irca/sidecar/mcp"
)

// PathAgents has each A2A agent below it, as /a2a/NODE.
const PathAgents = a2a.Path + "/"

// An errand is one request to an agent.
type errand struct {
	*a2a.Request
	node     string
	delivery delivery
}

// agentAt returns the node that a path leads to, if it is an agent's path.
func agentAt(path string) (node string, ok bool) {
	node, ok = strings.CutPrefix(path, PathAgents)
	if end := strings.IndexAny(node, "/?"); end >= 0 {
		node = node[:end]
	}
	return node, ok && wire.CheckName(node) == nil
}

// serveAgent passes a request to one agent and its answer back.
func (e *Egress) serveAgent(ctx context.Context, req *hop.Request) *hop.Response {
	node, ok := agentAt(req.Path)
	if !ok {
		return hop.Text(http.StatusNotFound, "an agent is at "+PathAgents+"NODE")
	}
	r, err := a2a.Parse(req, PathAgents+node)
	if err != nil {
		return r.Refuse(err)
	}
	resp, err := e.relayToAgent(ctx, req, r, node)
	if err != nil {
		return r.Refuse(err)
	}
	a2a.TrimResponse(resp)
	return resp
}

func (e *Egress) relayToAgent(ctx context.Context, req *hop.Request, r *a2a.Request, node string) (*hop.Response, error) {
	behalf, err := behalfOf(ctx, req.Header)
	if err != nil {
		return nil, err
	}
	d := delivery{trace: chain.Read(req.Header, strictjson.Value{})}
	if r.Operation.IsCall() {
		if d.parents, err = e.parentsOf(ctx, d.trace, &behalf); err != nil {
			return nil, err
		}
	}
	d.AuthorizeRequest = behalf.Request()
	d.TraceID, d.IdempotencyKey = d.trace.TraceID, r.IdempotencyKey()
	if r.Operation == a2a.Subscribe {
		var release func()
		ctx, release = e.untilShutdown(ctx)
		context.AfterFunc(ctx, release)
	}
	resp, err := e.runErrand(ctx, newErrand(node, r, d))
	if err != nil || r.Operation != a2a.GetCard && r.Operation != a2a.GetExtendedCard {
		return resp, err
	}
	if err := r.RewriteCard(resp, cmp.Or(visitorOf(ctx).publicURL, "http://"+req.Host)+PathAgents+node, true); err != nil {
		resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

// newErrand completes d, which says for whom r is sent, under which trace and with which key.
func newErrand(node string, r *a2a.Request, d delivery) errand {
	if r.Operation.IsCall() {
		d.Capability = wire.Capability{Node: node, Name: wire.Agent}.String()
		d.canonical, d.arguments = r.Canonical, r.Arguments()
	} else {
		d = delivery{AuthorizeRequest: d.Behalf().Request(), once: r.Operation.HasEffect()}
		d.Node = node
	}
	return errand{r, node, d}
}

// runErrand delivers to the instance that has the task or the context, if there is one.
func (e *Egress) runErrand(ctx context.Context, t errand) (resp *hop.Response, err error) {
	send := func(l link) (*hop.Response, error) { return e.sendToAgent(ctx, t, l, t.To(a2a.Path)) }
	switch {
	case t.Operation == a2a.ListTasks:
		return e.listTasks(ctx, t)
	case t.Sought() == "":
		return e.fetch(ctx, t.delivery, send)
	case !t.Operation.IsSend():
		return e.seek(ctx, t.delivery, t.node, t.Sought(), send)
	}
	instance, err := e.locate(ctx, t)
	if wire.IsRefusal(err, wire.UpstreamUnavailable) {
		instance = noInstance // the gateway still knows whether the messageId went somewhere before
	} else if err != nil {
		return nil, err
	}
	t.delivery.Instance = instance
	return e.fetch(ctx, t.delivery, func(l link) (*hop.Response, error) {
		req := t.To(a2a.Path)
		if instance != "" && instance != l.Target.Instance { // the messageId went there before
			req.Header.Set(a2a.SeekingHeader, "1")
		}
		return e.sendToAgent(ctx, t, l, req)
	})
}

// noInstance is the id of none.
const noInstance = "none"

// locate returns the instance that has what a send names, or "" if any may take the send. It asks under
// a session's DET, since a messageId stays with the first instance for which it is authorized.
func (e *Egress) locate(ctx context.Context, t errand) (instance string, err error) {
	question, denied := cardErrand(t.node, t.delivery), false
	known := e.peers.whereabouts.get(t.delivery.soughtKey(t.node, t.Sought())) != ""
	question.delivery.fresh = !known
	resp, err := e.seek(ctx, question.delivery, t.node, t.Sought(), func(l link) (*hop.Response, error) {
		req := question.To(a2a.Path)
		req.Header.Set(a2a.SeekingHeader, url.QueryEscape(t.Sought()))
		resp, err := e.sendToAgent(ctx, question, l, req)
		if denied = err == nil && resp.Header.Get(mcp.ElsewhereHeader) != ""; err == nil && !denied {
			instance = l.Target.Instance
		}
		return resp, err
	})
	switch {
	case err == nil:
		resp.Body.Close()
	case denied && !known && len(t.Tasks()) == 0 && wire.IsRefusal(err, wire.UpstreamUnavailable):
		return "", nil // a context may begin once the instances that are up do not have it
	}
	return instance, err
}

// sendToAgent notes where the task and the context of an answer are, if that could be elsewhere.
func (e *Egress) sendToAgent(ctx context.Context, t errand, l link, req *hop.Request) (*hop.Response, error) {
	if !l.Target.IsAgent() {
		return nil, t.delivery.absent()
	}
	resp, err := l.Do(ctx, req)
	if err != nil || !t.Operation.IsSend() || l.Instances <= 1 && mcp.IsEventStream(resp) {
		return resp, err
	}
	// This also reads an answer that is no stream, so that one which breaks off is asked for again.
	if err := t.Watch(resp, func(event a2a.Event) error {
		if l.Instances > 1 && !event.IsError {
			e.peers.whereabouts.put(t.delivery.soughtKey(t.node, a2a.TaskPrefix+event.Task), l.Target.Instance)
			e.peers.whereabouts.put(t.delivery.soughtKey(t.node, a2a.ContextPrefix+event.Context), l.Target.Instance)
		}
		return nil
	}); err != nil {
		resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

// listTasks joins the lists of the instances that are up.
func (e *Egress) listTasks(ctx context.Context, t errand) (*hop.Response, error) {
	joined, d := t.NewJoinedList(), t.delivery
	for instances := 1; len(d.without) < min(instances, maxSought); {
		var answer *hop.Response
		var asked link
		err := e.deliver(ctx, d, func(l link) (err error) {
			instance := hop.HandlerFunc(func(ctx context.Context, req *hop.Request) (*hop.Response, error) {
				return e.sendToAgent(ctx, t, l, req)
			})
			if asked = l; l.Instances <= 1 && len(d.without) == 0 {
				answer, err = instance(ctx, t.To(a2a.Path))
			} else {
				answer, err = joined.Add(ctx, instance, a2a.Path)
			}
			return err
		})
		if len(d.without) > 0 && wire.IsRefusal(err, wire.UpstreamUnavailable) {
			break
		} else if answer != nil || err != nil {
			return answer, err
		}
		d.without, instances = append(d.without, asked.Target.Instance), max(instances, asked.Instances)
	}
	return joined.Answer()
}

// absent is what the gateway says of a node that does not exist. It is also the answer in the wrong protocol.
func (d *delivery) absent() error { return wire.Absent(cmp.Or(d.Capability, d.Node), "") }
