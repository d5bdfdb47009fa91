package ingress

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"irca/identity"
	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/policy"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/guard"
	"irca/sidecar/inspect"
	"irca/sidecar/mcp"
)

// An inspection puts one request, and what comes back for it, before the services that the policy names.
type inspection struct {
	*Ingress
	guard.Inspection
	pass    *guard.Pass
	peer    *identity.Peer
	request *mcp.Message // nil for an agent, whose requests are never ambient
	out     *hop.Request
}

// inspection returns nil if the policy names no service for the request.
func (in *Ingress) inspection(pass *guard.Pass, peer *identity.Peer, out *hop.Request, m *mcp.Message) (*inspection, error) {
	wanted, err := pass.Inspection()
	if len(wanted.Services) == 0 || err != nil {
		return nil, err
	}
	return &inspection{in, wanted, pass, peer, m, out}, nil
}

// Which services are asked.
func wantsArguments(s policy.Inspection) bool { return s.Arguments }
func wantsResults(s policy.Inspection) bool   { return s.Results }
func holdsResults(s policy.Inspection) bool   { return s.Results && !s.RecordOnly }
func notesResults(s policy.Inspection) bool   { return s.Results && s.RecordOnly }

// objection asks the chosen services in turn, and returns the first objection that is not merely recorded.
func (i *inspection) objection(phase inspect.Phase, chosen func(policy.Inspection) bool, message []byte) error {
	ctx := i.pass.Context()
	question := inspect.Question{Phase: phase, ID: i.pass.Claims.DecisionID, Caller: i.peer.Name, Capability: i.Capability, Protocol: "mcp", Message: message}
	if i.pass.Delegation != nil {
		question.Protocol = wire.A2A
	}
	for _, s := range i.Services {
		if !chosen(s) {
			continue
		}
		err := i.inspector.Ask(ctx, inspect.Service{URL: s.URL, Timeout: s.Timeout()}, question)
		if err == nil {
			continue
		}
		if err = fmt.Errorf("%s, on the %s: %w", s.Rule, phase, err); !s.RecordOnly || ctx.Err() != nil {
			return err
		}
		reason, _ := explain(err)
		if err := i.pass.NoteFinding(reason, err.Error()); err != nil {
			return err
		}
	}
	return nil
}

// explain returns what a caller is told of an objection.
func explain(objection error) (wire.Reason, string) {
	if denial, ok := errors.AsType[*inspect.Denial](objection); ok {
		return wire.PolicyDenied, denial.Error()
	}
	for _, plain := range []error{inspect.ErrTooLarge, inspect.ErrUnreadable} {
		if errors.Is(objection, plain) {
			return wire.PolicyDenied, plain.Error()
		}
	}
	return wire.UpstreamUnavailable, "the inspection service gave no verdict"
}

// checkRequest refuses a request that may not go upstream. Of those that name no capability, only
// the answers to a server's questions are inspected, so a service that is down stops no handshake.
func (i *inspection) checkRequest() error {
	if i == nil || i.Ambient && i.request.Method != "" {
		return nil
	}
	message := i.out.Body
	if d := i.pass.Delegation; d != nil && len(message) == 0 {
		message = d.Params.Raw() // REST's query
	}
	if len(message) == 0 {
		return nil
	}
	err := i.objection(inspect.Arguments, wantsArguments, message)
	if err == nil {
		return nil
	}
	reason, why := explain(err)
	refusal := wire.Refuse(reason, "the request was not sent to %s: %s", i.Guard.Node, why).Because(err.Error())
	refusal.Final = reason == wire.PolicyDenied
	return i.pass.CutShort(refusal)
}

// withhold records an objection to a server's message, and returns the refusal that stands in for an answer.
func (i *inspection) withhold(objection error) *wire.Refusal {
	reason, why := explain(objection)
	refusal := wire.Refuse(reason, "the answer was withheld: %s", why)
	if i.Wrote { // any other reason says that the call had no effect
		refusal = wire.Refuse(wire.OutcomeUnknown, "the call ran, so do not repeat it as a new call, but its answer was withheld: %s", why)
	}
	_ = i.Guard.Record(i.peer, i.pass.Refused(refusal.Because(objection.Error())))
	return refusal
}

// inPlaceOfAnswer returns a refusal as the server's answer, so that no egress sends the request again.
// For a tool that is a failed result, which a model gets to read.
func (i *inspection) inPlaceOfAnswer(refusal *wire.Refusal) []byte {
	if m := i.request; m.Method == mcp.MethodCallTool && !m.Params.Get("task").Exists() {
		return m.Result(mcp.ToolRefusal(refusal))
	}
	return i.request.Refusal(refusal)
}

// exempt reports whether a server's message is the answer to a request that is about no capability.
func (i *inspection) exempt(frame jsonrpc.Frame) bool {
	return i.Ambient && i.request.IsRequest() && i.request.Method != mcp.MethodListTasks &&
		frame.IsResponse && jsonrpc.Key(frame.At(frame.ID)) == jsonrpc.Key(i.request.ID)
}

// checkStored returns a stored answer, or the refusal that takes its place.
func (i *inspection) checkStored(message []byte) []byte {
	if i == nil {
		return message
	}
	if err := i.objection(inspect.Results, wantsResults, message); err != nil {
		return i.inPlaceOfAnswer(i.withhold(err))
	}
	return message
}

// checkAnswer makes resp yield only what has passed inspection.
func (i *inspection) checkAnswer(resp *hop.Response) {
	if i == nil || i.Ambient && !mcp.IsEventStream(resp) && i.request.Method != mcp.MethodListTasks {
		return
	}
	i.note(resp)
	switch {
	case !slices.ContainsFunc(i.Services, holdsResults):
	case mcp.IsEventStream(resp):
		resp.Header.Set("Content-Type", mcp.EventStream) // in no other character set than was inspected
		resp.Body, resp.Length = newEventFilter(resp.Body, inspect.MaxMessage, i.checkEvent), -1
	default:
		body := i.checkWhole(resp)
		resp.Header.Set("Content-Type", mcp.JSON)
		resp.Body, resp.Length = readCloser{bytes.NewReader(body), resp.Body}, int64(len(body))
	}
}

// note shows an answer, as it passes, to the services that only record.
func (i *inspection) note(resp *hop.Response) {
	if slices.ContainsFunc(i.Services, notesResults) {
		mcp.Observe(resp, inspect.MaxMessage+1, func(message []byte, _ bool) {
			if frame, _ := jsonrpc.Scan(message); !i.exempt(frame) {
				_ = i.objection(inspect.Results, notesResults, message) // the pass has ended, or the next call finds the log broken
			}
		})
	}
}

type readCloser struct {
	io.Reader
	io.Closer
}

// checkWhole returns the body that the caller gets of an answer that is no stream.
func (i *inspection) checkWhole(resp *hop.Response) []byte {
	body, err := io.ReadAll(io.LimitReader(resp.Body, inspect.MaxMessage+1))
	if err != nil {
		resp.Status = http.StatusOK
		return i.inPlaceOfAnswer(wire.AsRefusal(i.failure(i.pass, err), wire.UpstreamUnavailable, "the answer broke off"))
	}
	if frame, _ := jsonrpc.Scan(body); len(body) == 0 || !frame.IsResponse && resp.Status >= http.StatusMultipleChoices { // an error page, whose status says enough
		return nil
	}
	if err = i.objection(inspect.Results, holdsResults, body); err == nil {
		return body
	}
	if mcp.SessionLost(i.out, resp) { // nothing ran, and the status tells the client what to do
		return nil
	}
	resp.Status = http.StatusOK
	return i.inPlaceOfAnswer(i.withhold(err))
}

// checkEvent returns what the caller gets of a message in a stream, which may be nothing.
func (i *inspection) checkEvent(message []byte) []byte {
	frame, _ := jsonrpc.Scan(message)
	if i.exempt(frame) {
		return message
	}
	err := i.objection(inspect.Results, holdsResults, message)
	if err == nil {
		return message
	}
	refusal := i.withhold(err)
	switch id, _ := strictjson.Parse(frame.At(frame.ID)); {
	case frame.Method != "" && id.Exists():
		response := jsonrpc.Error(id.Raw(), mcp.CodeRefused, "the client was not asked, since the request did not pass inspection", nil)
		_ = i.aside(i.pass, i.peer, i.out).respond(i.pass.Context(), response) // or else it waits until its caller leaves
	case !frame.IsResponse:
	case i.request.IsRequest():
		return i.inPlaceOfAnswer(refusal)
	case id.Exists(): // on a resumed stream
		return (&mcp.Message{ID: id.Raw()}).Refusal(refusal)
	}
	return nil
}
