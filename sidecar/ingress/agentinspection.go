package ingress

import (
	"io"
	"slices"

	"irca/internal/hop"
	"irca/internal/wire"
	"irca/sidecar/guard"
	"irca/sidecar/inspect"
	"irca/sidecar/mcp"
)

// checkAgent returns a response that yields only what has passed inspection of an agent's answer.
// A stream ends at the first event that is withheld, since the rest would mean something else.
func (i *inspection) checkAgent(resp *hop.Response) *hop.Response {
	if i == nil {
		return resp
	}
	i.note(resp)
	if !slices.ContainsFunc(i.Services, holdsResults) {
		return resp
	}
	if mcp.IsEventStream(resp) {
		filter := newEventFilter(resp.Body, inspect.MaxMessage, nil)
		filter.takesErrors = true
		filter.check = func(event []byte) []byte {
			if err := i.objection(inspect.Results, holdsResults, event); err != nil {
				filter.end()
				filter.Closer = cutOff{filter.Closer, i.pass}
				return i.pass.Delegation.RefusalEvent(i.withhold(err))
			}
			return event
		}
		resp.Header.Set("Content-Type", mcp.EventStream) // in no other character set than was inspected
		resp.Body, resp.Length = filter, -1
		return resp
	}
	defer resp.Body.Close()
	var refusal *wire.Refusal
	body, err := io.ReadAll(io.LimitReader(resp.Body, inspect.MaxMessage+1))
	if err != nil {
		refusal = wire.AsRefusal(i.failure(i.pass, err), wire.UpstreamUnavailable, "the answer broke off")
	} else if len(body) == 0 {
		return hop.Reply(resp.Status, "", nil)
	} else if err = i.objection(inspect.Results, holdsResults, body); err == nil {
		return hop.Reply(resp.Status, mcp.JSON, body)
	} else {
		refusal = i.withhold(err)
	}
	withheld := i.pass.Delegation.Refuse(refusal)
	withheld.Header.Delete(mcp.RefusalHeader) // so that no egress sends the request again
	return withheld
}

// A cutOff closes a stream without reading on to its end, for which its caller would have to wait.
type cutOff struct {
	body io.Closer
	pass *guard.Pass
}

func (c cutOff) Close() error {
	c.pass.Cut()
	return c.body.Close()
}
