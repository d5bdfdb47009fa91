package extproc

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	extproc "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"

	"irca/internal/hop"
	"irca/sidecar/guard"
	"irca/sidecar/ingress"
	"irca/xds/envoy"
)

// maxPiece is the size of a body's pieces that Envoy recommends.
const maxPiece = 64 << 10

// Through has Envoy send a caller's request to the server. The rest goes to direct: what the ingress
// asks on its own, a second request for one caller's, and a call that has to outlast its caller,
// because Envoy drops a request whose caller leaves.
func Through(direct hop.Handler) hop.Handler {
	return hop.HandlerFunc(func(ctx context.Context, req *hop.Request) (*hop.Response, error) {
		x, ok := ctx.Value(exchangeKey{}).(*exchange)
		if !ok || req.Header.Get(ingress.DecisionHeader) == "" || guard.Outlasts(ctx) || x.taken.Swap(true) {
			return direct.Do(ctx, req)
		}
		return x.forward(ctx, req)
	})
}

func (x *exchange) forward(ctx context.Context, req *hop.Request) (*hop.Response, error) {
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("%w: %w", hop.ErrNotSent, err)
	}
	x.forwarded = true
	if err := x.release(req); err != nil {
		return nil, err
	}
	select {
	case m := <-x.responses:
		x.head = m.GetResponseHeaders()
		if err := ownReply(attribute(m, envoy.DetailsAttribute).GetStringValue()); err != nil {
			return nil, err
		}
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	context.AfterFunc(ctx, func() { x.response.Close() }) // which is how a revocation cuts even an idle stream

	header := headerOf(x.head)
	resp := &hop.Response{Header: header.EndToEnd(), Length: -1, Body: x.response}
	if x.head.GetEndOfStream() {
		resp.Length = 0
	}
	var err error
	resp.Status, err = strconv.Atoi(header.Get(":status"))
	return resp, err
}

// release has Envoy send req in place of what the caller sent.
func (x *exchange) release(req *hop.Request) error {
	header := append(req.Header.EndToEnd(),
		hop.Field{Name: ":method", Value: req.Method}, hop.Field{Name: ":path", Value: req.Path}, hop.Field{Name: ":authority", Value: req.Host},
		hop.Field{Name: "x-envoy-max-retries", Value: "0"}) // whatever the route says
	if len(req.Body) > 0 {
		header.Set("content-length", strconv.Itoa(len(req.Body)))
	}
	err := x.stream.Send(&extproc.ProcessingResponse{Response: &extproc.ProcessingResponse_RequestHeaders{
		RequestHeaders: &extproc.HeadersResponse{Response: &extproc.CommonResponse{HeaderMutation: replacing(x.received, header)}},
	}})
	for rest, more := req.Body, x.hasBody; err == nil && more; {
		piece := rest[:min(len(rest), maxPiece)]
		rest = rest[len(piece):]
		more = len(rest) > 0
		err = x.stream.Send(&extproc.ProcessingResponse{Response: &extproc.ProcessingResponse_RequestBody{RequestBody: streamed(piece, !more)}})
	}
	return err
}

func streamed(piece []byte, last bool) *extproc.BodyResponse {
	return &extproc.BodyResponse{Response: &extproc.CommonResponse{BodyMutation: &extproc.BodyMutation{
		Mutation: &extproc.BodyMutation_StreamedResponse{StreamedResponse: &extproc.StreamedBodyResponse{Body: piece, EndOfStream: last}},
	}}}
}

// ownReply returns an error if a response is Envoy's and not the server's. Unless Envoy
// says that it had no connection to the server, the request may have taken effect.
func ownReply(details string) error {
	if details == "via_upstream" {
		return nil
	}
	err := fmt.Errorf("no response came to Envoy: %q", details)
	reason := strings.TrimPrefix(details, "upstream_reset_before_response_started{")
	if end := strings.IndexAny(reason, "|,}"); end >= 0 {
		reason = reason[:end]
	}
	unconnected := []string{"remote_connection_failure", "local_connection_failure", "connection_timeout", "overflow", "no_healthy_upstream", "cluster_not_found", "route_not_found"}
	if slices.Contains(unconnected, reason) {
		return fmt.Errorf("%w: %w", hop.ErrNotSent, err)
	}
	return err
}
