package ingress

import (
	"irca/internal/hop"
	"irca/internal/strictjson"
	"irca/internal/telemetry"
	"irca/sidecar/chain"
	"irca/sidecar/mcp"
)

// originOf returns the parent of a request's span. m is nil for an agent.
func (in *Ingress) originOf(header hop.Header, m *mcp.Message) telemetry.Origin {
	if in.Guard.Tracer == nil {
		return telemetry.Origin{}
	}
	c := chain.Read(header, strictjson.Value{})
	// An egress puts its span in the header alone, since it leaves a body as it is.
	if m != nil {
		if inMeta := chain.Read(header, m.Meta()); inMeta.TraceID != c.TraceID {
			c = inMeta
		}
	}
	return telemetry.Origin{Traceparent: c.Traceparent(), Tracestate: c.State}
}
