package extproc

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	filter "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	extproc "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"

	"irca/internal/hop"
	"irca/sidecar/mcp"
)

// bodyTimeout bounds the wait for a request's body.
const bodyTimeout = time.Minute

var (
	errMisconfigured = errors.New("the filter is not the one that `irca envoy-config --filter` prints")
	errEnvoyLeft     = errors.New("the caller left, or Envoy lost the server's response")
	errSlowBody      = errors.New("the request's body took too long")
)

// An exchange is one request's passage through Envoy.
type exchange struct {
	stream extproc.ExternalProcessor_ProcessServer
	ctx    context.Context // ends when Envoy is done with the request

	received hop.Header // the request's, as Envoy holds it
	hasBody  bool
	request  *io.PipeReader

	responses chan *extproc.ProcessingRequest // yields the response's headers
	response  *io.PipeReader

	taken     atomic.Bool // it is too late to hand the request back
	forwarded bool
	head      *extproc.HttpHeaders // of the response, once Envoy waits for a word on them
}

type exchangeKey struct{}

// Process serves one request. An error makes Envoy fail it, or cut its response. Envoy takes a
// clean end as leave to carry on unchecked, so there is none until it has closed its own side.
func (s *Server) Process(stream extproc.ExternalProcessor_ProcessServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	const duplex = filter.ProcessingMode_FULL_DUPLEX_STREAMED
	if modes := first.GetProtocolConfig(); first.GetRequestHeaders() == nil || first.GetObservabilityMode() || modes.GetRequestBodyMode() != duplex || modes.GetResponseBodyMode() != duplex {
		s.Logger.Error("turned away a request from Envoy", "error", errMisconfigured)
		return errMisconfigured
	}
	peer, err := s.peers.of(first, s.Identity.TrustDomain())
	if err != nil {
		s.Logger.Warn("turned away a request from Envoy", "error", err)
		return err
	}
	x, end := newExchange(stream, first.GetRequestHeaders())
	defer end(nil)

	slow := time.AfterFunc(bodyTimeout, func() { end(errSlowBody) })
	body, err := hop.ReadAll(&hop.Response{Length: -1, Body: x.request}, mcp.MaxRequest)
	switch slow.Stop(); {
	case errors.Is(err, hop.ErrTooLarge):
		err = x.replyWhole(mcp.TooLarge())
	case err == nil:
		h := x.received
		req := &hop.Request{Method: h.Get(":method"), Path: h.Get(":path"), Host: h.Get(":authority"), Header: h.EndToEnd(), Body: body}
		err = x.reply(s.Answer(context.WithValue(x.ctx, exchangeKey{}, x), peer, req))
	}
	if err != nil {
		return err
	}
	_ = x.response.Close() // so that what the server still sends is dropped
	if <-x.ctx.Done(); !errors.Is(context.Cause(x.ctx), errEnvoyLeft) {
		return context.Cause(x.ctx)
	}
	return nil
}

func newExchange(stream extproc.ExternalProcessor_ProcessServer, head *extproc.HttpHeaders) (*exchange, context.CancelCauseFunc) {
	ctx, end := context.WithCancelCause(stream.Context())
	x := &exchange{stream: stream, ctx: ctx, received: headerOf(head), hasBody: !head.GetEndOfStream(), responses: make(chan *extproc.ProcessingRequest, 1)}
	var request, response *io.PipeWriter
	x.request, request = io.Pipe()
	x.response, response = io.Pipe()
	context.AfterFunc(ctx, func() { // a pipe that has ended keeps its EOF
		request.CloseWithError(context.Cause(ctx))
		response.CloseWithError(context.Cause(ctx))
	})
	pour(request, nil, head.GetEndOfStream())
	go func() { end(x.receive(request, response)) }()
	return x, end
}

// receive sorts Envoy's messages until it sends no more.
func (x *exchange) receive(request, response *io.PipeWriter) error {
	for responded := false; ; {
		m, err := x.stream.Recv()
		switch {
		case err != nil:
			return errEnvoyLeft
		case m.GetRequestBody() != nil, m.GetRequestTrailers() != nil:
			pour(request, m.GetRequestBody().GetBody(), m.GetRequestBody().GetEndOfStream() || m.GetRequestTrailers() != nil)
		case responded == (m.GetResponseHeaders() != nil): // they come first, and once
			return errMisconfigured
		case !responded:
			responded = true
			x.responses <- m
			pour(response, nil, m.GetResponseHeaders().GetEndOfStream())
		default:
			pour(response, m.GetResponseBody().GetBody(), m.GetResponseBody().GetEndOfStream() || m.GetResponseTrailers() != nil)
		}
	}
}

// pour waits until piece has been read, or is no longer wanted.
func pour(body *io.PipeWriter, piece []byte, last bool) {
	if len(piece) > 0 {
		_, _ = body.Write(piece)
	}
	if last {
		body.Close()
	}
}
