package egress

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"

	"irca/internal/hop"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

const maxBatch = 100 // as in the TypeScript SDK's server

// membersOf returns the messages of a batch, and whether body is one.
func membersOf(body []byte) (members [][]byte, isBatch bool) {
	if !bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		return nil, false
	}
	root, _ := strictjson.Parse(body)
	for member := range root.Elements() {
		if members = append(members, member.Raw()); len(members) > maxBatch {
			break
		}
	}
	return members, root.Kind() == strictjson.Array
}

func checkBatch(members [][]byte, version string) error {
	switch {
	case version != revisionWithBatches:
		return wire.Refuse(wire.Malformed, "only revision %s has batches: send one message per request", revisionWithBatches)
	case len(members) == 0:
		return wire.Refuse(wire.Malformed, "the batch is empty")
	case len(members) > maxBatch:
		return wire.Refuse(wire.TooLarge, "a batch may have %d messages: split it", maxBatch)
	}
	for _, member := range members {
		if m, _ := mcp.Parse(member); m.Version != "" || m.Method == mcp.MethodInitialize {
			return wire.Refuse(wire.Malformed, "initialize and the requests of revision %s cannot be part of a batch: send them alone", mcp.Modern)
		}
	}
	return nil
}

// batch dispatches each member as if it had come alone. The function that it
// returns waits for their answers and joins them, or returns nil if there are none.
func (b *bridge) batch(ctx context.Context, members [][]byte) func() net.Buffers {
	var mu sync.Mutex
	var open sync.WaitGroup
	answers, room := make([]net.Buffers, len(members)), mcp.MaxMessage
	for i, member := range members {
		open.Add(1)
		b.dispatch(ctx, member, func(answer net.Buffers) {
			defer open.Done()
			mu.Lock()
			defer mu.Unlock()
			if mcp.Size(answer) > room { // rather than hold them all
				b.write(answer)
			} else {
				answers[i], room = answer, room-mcp.Size(answer)
			}
		})
	}
	return func() (joined net.Buffers) {
		open.Wait()
		for _, answer := range answers {
			if answer != nil {
				joined = append(append(joined, []byte(",")), answer...)
			}
		}
		if joined == nil {
			return nil
		}
		joined[0] = []byte("[")
		return append(joined, []byte("]"))
	}
}

// serveBatch serves a POST's members through a bridge that lasts as long as the POST.
func (e *Egress) serveBatch(ctx context.Context, r request, members [][]byte) (*hop.Response, error) {
	if err := checkBatch(members, e.clientOf(r).version); err != nil {
		return nil, err
	}
	if r.http.Header.Get(IdempotencyHeader) != "" {
		return nil, wire.Refuse(wire.Malformed, "%s names one call: send that call alone", IdempotencyHeader)
	}
	ctx, cancel := context.WithCancel(ctx)
	out := newOutbox(ctx)
	b := e.newBridge(r.http.Path, out.write)
	b.header, b.version, b.session = r.http.Header, revisionWithBatches, r.session()
	go func() { out.put(outgoing{b.batch(ctx, members)(), true}) }()
	first, last := out.next()
	if last && first == nil {
		cancel()
		return hop.Reply(http.StatusAccepted, "", nil), nil
	}
	resp := respond(first, last, out.next, cancel)
	if last && int(b.lost.Load()) == countRequests(members) && b.lost.Load() > 0 {
		resp.Status = http.StatusNotFound // on which the client starts a new session
	}
	return resp, nil
}

func countRequests(members [][]byte) int {
	return len(slices.DeleteFunc(slices.Clone(members), func(member []byte) bool {
		m, err := mcp.Parse(member)
		return err != nil || !m.IsRequest()
	}))
}

// isFault reports whether err has an HTTP status of its own.
func isFault(err error) bool {
	_, prescribed := errors.AsType[*mcp.Fault](err)
	return prescribed
}
