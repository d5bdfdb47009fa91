package ingress

import (
	"bytes"
	"errors"

	"irca/internal/hop"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/guard"
	"irca/sidecar/mcp"
)

// confirm refuses a call unless whatever is about to run it still describes the tool as the catalogue
// does. It compares the members that every revision of MCP has, since servers fit the rest to the client.
func (in *Ingress) confirm(pass *guard.Pass, server aside, call *mcp.Message) error {
	current, err := server.findTool(pass.Context(), call)
	if err != nil {
		if _, prescribed := errors.AsType[*mcp.Fault](err); prescribed {
			return err
		}
		return in.failure(pass, errors.Join(hop.ErrNotSent, err)) // of the call, whatever became of the list
	}
	accepted, _ := strictjson.Parse(pass.Tool.Definition) // which it has been before
	for _, member := range []string{"description", "inputSchema"} {
		if !bytes.Equal(current.Get(member).AppendCanonical(nil), accepted.Get(member).AppendCanonical(nil)) {
			in.Guard.Freshness.Announce()
			return wire.Refuse(wire.SchemaChanged, "the definition of %s has changed since this DET was issued; look it up again", pass.Claims.Action).
				Because("the server now lists another " + member + " to this caller")
		}
	}
	return nil
}
