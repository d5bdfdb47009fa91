package ingress

import (
	"context"
	"errors"
	"io"
	"net/url"

	"irca/identity"
	"irca/identity/det"
	"irca/internal/hop"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/a2a"
	"irca/sidecar/chain"
	"irca/sidecar/guard"
	"irca/sidecar/ledger"
	"irca/sidecar/mcp"
)

// maxTranscript leaves room for what a stored transcript has around its events.
const maxTranscript = ledger.MaxOutcome - 100

func (in *Ingress) doAgent(ctx context.Context, peer *identity.Peer, req *hop.Request) *hop.Response {
	r, err := a2a.Parse(req, a2a.Path)
	if err == nil {
		var resp *hop.Response
		if resp, err = in.serveAgent(ctx, peer, req, r); err == nil {
			return resp
		}
	}
	return r.Refuse(in.Guard.Record(peer, err))
}

func (in *Ingress) serveAgent(ctx context.Context, peer *identity.Peer, req *hop.Request, r *a2a.Request) (*hop.Response, error) {
	pass, err := in.Guard.Admit(ctx, guard.Request{
		Peer: peer, Token: req.Header.Get(det.Header), Salt: req.Header.Get(det.SaltHeader),
		Agent: r, Seeking: req.Header.Get(a2a.SeekingHeader) != "", Trace: in.originOf(req.Header, nil),
	})
	if err != nil {
		return nil, err
	}
	resp, err := in.answerForAgent(pass, peer, req.Header.Get(a2a.SeekingHeader))
	if err != nil {
		defer pass.Close()
		return nil, pass.Refused(err)
	}
	resp.Body = &passBody{ReadCloser: resp.Body, pass: pass}
	return resp, nil
}

func (in *Ingress) answerForAgent(pass *guard.Pass, peer *identity.Peer, seeking string) (*hop.Response, error) {
	d := pass.Delegation
	if d.Operation == a2a.GetCard && seeking != "" {
		return answerSeeker(pass, seeking)
	} else if d.Operation == a2a.GetCard {
		return d.Answer(d.Card.For(a2a.Nowhere, d.AllowsPush)), nil
	}
	out := d.To(d.Base)
	inspection, err := in.inspection(pass, peer, out, nil)
	if err != nil {
		return nil, err
	}
	if err := inspection.checkRequest(); err != nil {
		return nil, err
	}
	if d.Operation.IsSend() {
		if _, err := in.enter(pass, chain.Call{Peer: peer, Context: chain.Read(out.Header, strictjson.Value{}), Task: true}, out); err != nil {
			return nil, err
		}
	}
	stored, err := pass.Dispatch()
	if err != nil {
		return nil, err
	}
	var resp *hop.Response
	if stored != nil {
		resp, err = d.Replay(stored.Message)
	} else if resp, err = in.askAgent(pass, peer, out); err != nil && !isRefusal(err) {
		err = in.failure(pass, err)
	}
	if err != nil {
		return nil, err
	}
	return inspection.checkAgent(resp), nil
}

// answerSeeker says whether this instance has a task or a context. The agent hears nothing of it.
func answerSeeker(pass *guard.Pass, seeking string) (*hop.Response, error) {
	sought, _ := url.QueryUnescape(seeking) // what does not decode is not here
	has, err := pass.Has(sought)
	resp := pass.Delegation.Answer([]byte("{}"))
	if !has {
		resp.Header.Set(mcp.ElsewhereHeader, "maybe")
	}
	return resp, err
}

// askAgent gets the agent's answer, without what would tell of other callers or lead around the mesh.
func (in *Ingress) askAgent(pass *guard.Pass, peer *identity.Peer, out *hop.Request) (*hop.Response, error) {
	d := pass.Delegation
	agent := hop.HandlerFunc(func(_ context.Context, req *hop.Request) (*hop.Response, error) { return in.send(pass, peer, req) })
	if d.Operation == a2a.ListTasks {
		return d.List(pass.Context(), agent, d.Base, pass.OwnsTask)
	}
	resp, err := in.send(pass, peer, out)
	if err != nil {
		return nil, err
	}
	a2a.TrimResponse(resp)
	switch {
	case d.Operation.IsCall():
		err = watchAgent(resp, pass)
	case d.Operation == a2a.GetExtendedCard:
		err = d.RewriteCard(resp, a2a.Nowhere, d.AllowsPush)
	}
	if err != nil {
		resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

// A passBody holds a pass open until its answer has been relayed.
type passBody struct {
	io.ReadCloser
	pass   *guard.Pass
	closed bool
}

func (b *passBody) Close() error {
	if b.closed {
		return nil
	}
	b.closed = true
	defer b.pass.Close()
	if !b.pass.KeepsOutcome() {
		b.pass.Answered(ledger.Outcome{})
	}
	return b.ReadCloser.Close()
}

// A transcribedBody is an agent's answer to a call. It gives the caller the task and the
// context before the caller hears of them, and tells the pass how the call ended.
type transcribedBody struct {
	io.ReadCloser
	pass       *guard.Pass
	transcript *a2a.Transcript

	task, context string // the last that were recorded
	heard, final  bool
}

func watchAgent(resp *hop.Response, pass *guard.Pass) error {
	b := &transcribedBody{pass: pass, transcript: a2a.NewTranscript(resp, maxTranscript)}
	if err := pass.Delegation.Watch(resp, b.see); err != nil {
		return err
	}
	if b.heard { // it is no stream, and so is complete
		b.settle()
		return nil
	}
	b.ReadCloser, resp.Body, resp.Length = resp.Body, b, -1
	return nil
}

func (b *transcribedBody) see(e a2a.Event) error {
	if b.pass.Delegation.Operation.IsSend() && (e.Task != b.task || e.Context != b.context) {
		if err := b.pass.Received(e.Task, e.Context); err != nil {
			return err
		}
		b.task, b.context = e.Task, e.Context
	}
	b.transcript.Add(e)
	b.heard, b.final = true, e.IsFinal
	return nil
}

// settle keeps even a stream that broke off, since its first event names the task to ask for.
func (b *transcribedBody) settle() {
	if b.heard {
		b.pass.Answered(ledger.Outcome{Failed: b.transcript.Failed, Message: b.transcript.Stored()})
	}
}

func (b *transcribedBody) Close() error {
	discarded := make([]byte, 32<<10)
	for err := error(nil); err == nil && !b.final && b.pass.RunsOn(); { // for a caller that has left, and may ask again
		_, err = b.Read(discarded)
	}
	b.settle()
	return b.ReadCloser.Close()
}

// isRefusal reports whether err is the ingress's own word, and no failure of the upstream.
func isRefusal(err error) bool {
	_, refused := errors.AsType[*wire.Refusal](err)
	return refused && !errors.Is(err, hop.ErrNotSent) && !wire.IsRefusal(err, wire.UpstreamUnavailable)
}
