package egress

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"irca/internal/jsonrpc"
	"irca/sidecar/mcp"
)

const (
	listenWait   = 250 * time.Millisecond // for a server that sends no headers before its first event
	listenLinger = time.Second            // an open stream keeps a stdio process from being reaped
)

// listen keeps a conversation's GET stream open while it has calls. Many servers
// send a call's requests there, and would wait for ever if nobody read them.
func (e *Egress) listen(ctx context.Context, v *conversation) {
	e.sessions.mu.Lock()
	if v.listening == nil {
		v.listening = make(chan struct{})
		go e.keepListening(v, v.listening)
	}
	open := v.listening
	e.sessions.mu.Unlock()
	select {
	case <-open:
	case <-ctx.Done():
	case <-time.After(listenWait):
	}
}

func (e *Egress) keepListening(v *conversation, open chan struct{}) {
	ctx, cancel := context.WithCancel(e.streams)
	defer cancel()
	go func() {
		opened := sync.OnceFunc(func() { close(open) })
		defer opened()
		for again := true; again; {
			again = e.readStream(ctx, v, opened) && pause(ctx, listenWait)
		}
	}()
	for idle := false; !idle && pause(ctx, listenLinger); {
		e.sessions.mu.Lock()
		if idle = len(v.calls) == 0 && e.Now().Sub(v.lastUsed) >= listenLinger; idle {
			v.listening = nil
		}
		e.sessions.mu.Unlock()
	}
}

// readStream reports whether the stream is worth opening again.
func (e *Egress) readStream(ctx context.Context, v *conversation, opened func()) bool {
	resp, err := v.Listen(ctx, v.plumbing)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	if resp.Status != http.StatusOK {
		return resp.Status == http.StatusConflict // the last one has yet to close
	}
	opened()
	for reader := mcp.NewReader(resp); ; {
		frame, err := reader.Next()
		if err != nil {
			return true
		}
		if c := e.sessions.callFor(v, frame); c != nil && !frame.IsResponse {
			c.hear(v, frame)
		} else if frame.ID.Exists() && !frame.IsResponse {
			v.answer(mcp.Decline(frame))
		}
	}
}

// callFor returns the call that progress names, and for anything else the newest.
func (s *sessions) callFor(v *conversation, frame jsonrpc.Frame) *call {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range slices.Backward(v.calls) {
		if !frame.Token.Exists() || jsonrpc.Key(frame.At(frame.Token)) == string(c.token) {
			return c
		}
	}
	return nil
}
