package upstream

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/sidecar/mcp"
)

var errBodyClosed = errors.New("the response was closed")

// A host serves Streamable HTTP from a server that talks to one client at a time
// over a pair of streams. It keeps a child for each legacy session, and one for
// each caller's modern requests.
type host struct {
	*pool
	legacyOnly   bool
	probeTimeout time.Duration // on top of startup
	startup      atomic.Int64  // the time that the last child took to answer initialize
	lastID       atomic.Int64
}

func (s *host) Do(ctx context.Context, req *hop.Request) (*hop.Response, error) {
	o := owner{Caller{req.Header.Get(CallerHeader), req.Header.Get(UserHeader)}, req.Header.Get(mcp.SessionHeader)}
	switch {
	case o.caller.Node == "":
		return nil, notSent(errors.New("the request has no " + CallerHeader + " header"))
	case ctx.Err() != nil:
		return nil, notSent(ctx.Err())
	case req.Method == http.MethodPost:
		return s.post(ctx, o, req)
	case req.Method == http.MethodGet && o.session != "":
		return s.listen(ctx, o)
	case req.Method == http.MethodDelete && o.session != "":
		err := s.with(o, false, func(c *child) error {
			s.retire(c)
			return nil
		})
		return outcome(hop.Reply(http.StatusNoContent, "", nil), nil, err)
	case (req.Method == http.MethodGet || req.Method == http.MethodDelete) && !hasModernHeader(req):
		return needSession(nil), nil
	}
	resp := hop.Reply(http.StatusMethodNotAllowed, "", nil)
	resp.Header.Set("Allow", http.MethodPost)
	return resp, nil
}

func hasModernHeader(req *hop.Request) bool { return mcp.IsModern(req.Header.Get(mcp.VersionHeader)) }

// A request is a client's message, parsed.
type request struct {
	body               []byte
	method             string
	id, token, version strictjson.Value
}

func (s *host) post(ctx context.Context, o owner, req *hop.Request) (*hop.Response, error) {
	root, err := strictjson.Parse(req.Body)
	if err != nil {
		return refusal(http.StatusBadRequest, nil, jsonrpc.CodeParse, err.Error()), nil
	}
	meta := root.Get("params").Get("_meta")
	r := request{req.Body, root.Get("method").Text(), root.Get("id"), meta.Get("progressToken"), meta.Get(mcp.VersionKey)}
	hasID := r.id.Kind() == strictjson.String || r.id.Kind() == strictjson.Number
	isCall := r.method != "" && hasID
	isNotification := r.method != "" && !r.id.Exists()
	isResponse := !root.Get("method").Exists() && (root.Get("result").Exists() || root.Get("error").Exists())

	switch {
	case !isCall && !isNotification && !isResponse:
		return refusal(http.StatusBadRequest, nil, jsonrpc.CodeInvalidRequest, "the body must be one JSON-RPC message, not a batch, and an id must be a string or a number"), nil
	case isCall && r.method == "initialize":
		return s.initialize(ctx, owner{o.caller, rand.Text()}, r)
	case isCall && r.version.Exists() && s.legacyOnly:
		return refusal(http.StatusBadRequest, r.id.Raw(), jsonrpc.CodeNoMethod, "this server speaks only revisions that have a handshake: use initialize"), nil
	case isCall && r.version.Exists() && r.method == "server/discover":
		return s.discover(ctx, owner{caller: o.caller}, r)
	case isCall && r.version.Exists():
		return s.call(ctx, owner{caller: o.caller}, r)
	case !isCall && (r.version.Exists() || o.session == "" && hasModernHeader(req)):
		// The one such message is a cancellation, whose id may be that of several
		// requests on the shared child. Closing the response is what cancels.
		return accepted(), nil
	case o.session == "":
		return needSession(r.id.Raw()), nil
	case isCall:
		return s.call(ctx, o, r)
	}
	line := jsonrpc.AppendLine(nil, r.body)
	return outcome(accepted(), nil, s.with(o, false, func(c *child) error { return c.send(line, maxBacklog) }))
}

// open sends a request, and abandons it when ctx ends or release is called.
func (s *host) open(ctx context.Context, o owner, r request) (k *call, release func(), err error) {
	k = &call{method: r.method, id: r.id.Raw(), token: r.token.Raw(), out: newQueue()}
	id, token := k.id, k.token
	if o.session == "" { // the child is shared by clients that choose their ids apart
		if id = strconv.AppendInt(nil, s.lastID.Add(1), 10); token != nil {
			token = id
		}
	}
	under := func(id []byte) []byte {
		k.key, k.tokenKey = jsonrpc.Key(id), jsonrpc.Key(token)
		return jsonrpc.AppendLine(nil, r.body, jsonrpc.Edit{At: jsonrpc.SpanOf(r.id), With: id}, jsonrpc.Edit{At: jsonrpc.SpanOf(r.token), With: token})
	}
	line := under(id)
	err = s.with(o, o.session == "" || r.method == "initialize", func(c *child) error {
		if c.mayStillAnswer(k.key) { // and that answer would pass the checks that are made for this request's
			line = under(strictjson.Quote("irca-" + rand.Text()))
		}
		return c.begin(k, line)
	})
	if err != nil {
		return nil, nil, err
	}
	return k, untilDone(ctx, k.abandon), nil
}

// untilDone calls end when ctx ends or release is called, whichever is first.
func untilDone(ctx context.Context, end func(cause error)) (release func()) {
	stop := context.AfterFunc(ctx, func() { end(ctx.Err()) })
	return func() {
		if stop() {
			end(errBodyClosed)
		}
	}
}

func (s *host) call(ctx context.Context, o owner, r request) (*hop.Response, error) {
	k, release, err := s.open(ctx, o, r)
	if err != nil {
		return outcome(nil, r.id.Raw(), err)
	}
	first, err := k.out.take()
	if err == nil && !first.IsResponse {
		events := &eventStream{from: k.out, render: k.render, onClose: release}
		events.add(first)
		return streamed(events), nil
	}
	release()
	if err != nil {
		return outcome(nil, k.id, err)
	}
	return whole(k, first), nil
}

// initialize starts a session, and keeps its child only if that succeeds.
func (s *host) initialize(ctx context.Context, o owner, r request) (*hop.Response, error) {
	k, release, err := s.open(ctx, o, r)
	if err != nil {
		return nil, err
	}
	defer release()
	began := time.Now()
	m, err := k.out.take()
	if err == nil {
		s.startup.Store(int64(time.Since(began)))
	}
	if err != nil || m.IsError {
		s.retireIf(func(c *child) bool { return c == k.child })
	}
	if err != nil {
		return nil, err
	}
	resp := whole(k, m)
	if !m.IsError {
		resp.Header.Set(mcp.SessionHeader, o.session)
	}
	return resp, nil
}

// discover probes for the modern era. A legacy server refuses, says nothing or
// exits. Each becomes a 400, on which a client falls back to initialize.
func (s *host) discover(ctx context.Context, o owner, r request) (*hop.Response, error) {
	probing, cancel := context.WithTimeout(ctx, s.probeTimeout+time.Duration(s.startup.Load()))
	defer cancel()
	k, release, err := s.open(probing, o, r)
	if err != nil {
		return nil, err
	}
	defer release()
	m, err := k.out.take()
	offered := err == nil && !m.IsError && bytes.Contains(m.Text, r.version.Raw())
	s.mu.Lock()
	if k.child.useful = k.child.useful || offered; !k.child.useful && k.child.isIdle() {
		s.retire(k.child)
	}
	s.mu.Unlock()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return refusal(http.StatusBadRequest, k.id, jsonrpc.CodeNoMethod, mcp.ProbeUnanswered), nil
	}
	resp := whole(k, m)
	if m.IsError {
		resp.Status = http.StatusBadRequest
	}
	return resp, nil
}

// listen opens a session's GET stream, in place of any earlier one.
func (s *host) listen(ctx context.Context, o owner) (*hop.Response, error) {
	events := &eventStream{render: func(m jsonrpc.Frame) net.Buffers { return jsonrpc.Splice(m.Text) }}
	err := s.with(o, false, func(c *child) error {
		if c.listening {
			c.detach(io.EOF)
		}
		events.from, c.listening = c.events, true
		events.onClose = untilDone(ctx, func(cause error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			if c.events == events.from {
				c.detach(cause)
			}
		})
		return nil
	})
	return outcome(streamed(events), nil, err)
}
