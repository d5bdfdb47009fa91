package extproc

import (
	"cmp"
	"io"
	"net/http"
	"strconv"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	extproc "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"

	"irca/internal/hop"
	"irca/sidecar/mcp"
)

const (
	// maxWhole bounds a reply that cannot be streamed, which is nearly always a refusal.
	maxWhole = 2 << 20
	// maxLocal bounds one that did not come through Envoy, which buffers all of it for a slow caller.
	maxLocal = mcp.MaxMessage
)

// reply sends and closes resp, in whichever way is left at this point of the exchange.
func (x *exchange) reply(resp *hop.Response) error {
	x.taken.Store(true)
	header := append(resp.Header.EndToEnd(), hop.Field{Name: ":status", Value: strconv.Itoa(resp.Status)})
	switch {
	case !x.forwarded:
		return x.replyLocally(resp, header)
	case x.head == nil, x.head.GetEndOfStream() && resp.Length != 0: // there is no body to replace
		return x.replyWhole(resp)
	}
	head := &extproc.ProcessingResponse{Response: &extproc.ProcessingResponse_ResponseHeaders{
		ResponseHeaders: &extproc.HeadersResponse{Response: &extproc.CommonResponse{HeaderMutation: replacing(headerOf(x.head), header)}},
	}}
	if x.head.GetEndOfStream() {
		return x.sendBodiless(head, resp)
	}
	return x.send(head, resp, func(piece []byte, last bool) *extproc.ProcessingResponse {
		return &extproc.ProcessingResponse{Response: &extproc.ProcessingResponse_ResponseBody{ResponseBody: streamed(piece, last)}}
	})
}

// replyLocally answers a request that Envoy still holds, and will now never send.
func (x *exchange) replyLocally(resp *hop.Response, header hop.Header) error {
	local := func(r *extproc.StreamedImmediateResponse) *extproc.ProcessingResponse {
		return &extproc.ProcessingResponse{Response: &extproc.ProcessingResponse_StreamedImmediateResponse{StreamedImmediateResponse: r}}
	}
	head := local(&extproc.StreamedImmediateResponse{Response: &extproc.StreamedImmediateResponse_HeadersResponse{
		HeadersResponse: &extproc.HttpHeaders{Headers: &core.HeaderMap{Headers: valuesOf(header)}, EndOfStream: resp.Length == 0},
	}})
	if resp.Length == 0 {
		return x.sendBodiless(head, resp)
	}
	resp.Body = http.MaxBytesReader(nil, resp.Body, maxLocal)
	return x.send(head, resp, func(piece []byte, last bool) *extproc.ProcessingResponse {
		return local(&extproc.StreamedImmediateResponse{Response: &extproc.StreamedImmediateResponse_BodyResponse{
			BodyResponse: &extproc.StreamedBodyResponse{Body: piece, EndOfStream: last},
		}})
	})
}

// replyWhole makes Envoy drop whatever it is doing with the request.
func (x *exchange) replyWhole(resp *hop.Response) error {
	body, err := hop.ReadAll(resp, maxWhole)
	if err != nil {
		return err
	}
	return x.stream.Send(&extproc.ProcessingResponse{Response: &extproc.ProcessingResponse_ImmediateResponse{ImmediateResponse: &extproc.ImmediateResponse{
		Status: &envoytype.HttpStatus{Code: envoytype.StatusCode(resp.Status)}, Headers: replacing(nil, resp.Header.EndToEnd()), Body: body,
	}}})
}

func (x *exchange) sendBodiless(head *extproc.ProcessingResponse, resp *hop.Response) error {
	if _, err := hop.ReadAll(resp, 0); err != nil {
		return err
	}
	return x.stream.Send(head)
}

// send passes on each piece as it comes. The end follows the closing of the body, by which a call is settled.
func (x *exchange) send(head *extproc.ProcessingResponse, resp *hop.Response, wrap func(piece []byte, last bool) *extproc.ProcessingResponse) error {
	err := x.stream.Send(head)
	// Most answers are short, and many streams idle, so the buffer starts small.
	for buffer, ended := make([]byte, 1<<10), false; err == nil && !ended; {
		n, readErr := resp.Body.Read(buffer)
		if n > 0 {
			err = x.stream.Send(wrap(buffer[:n], false))
		}
		if ended = readErr == io.EOF; !ended { // only a bare EOF is a clean end
			err = cmp.Or(err, readErr)
		}
		if n == len(buffer) && n < maxPiece {
			buffer = make([]byte, maxPiece)
		}
	}
	if resp.Body.Close(); err != nil {
		return err
	}
	return x.stream.Send(wrap(nil, true))
}
