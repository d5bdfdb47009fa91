package egress

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

// Model providers accept tool names of up to 64 letters, digits, '_' and '-'.
const (
	maxAlias      = 64
	aliasJoint    = "__"
	aliasHashMark = "--"
	aliasHashSize = 12
)

// alias returns a capability's name in /mcp/all. It depends on nothing else, so
// no name changes when a server joins. It is node__tool where that can be read
// back, and otherwise as much of it as fits, and a hash.
func alias(c wire.Capability) string {
	plain := c.Node + aliasJoint + c.Name
	safe := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, plain)
	if read, ok := readAlias(safe); ok && read == c && len(safe) <= maxAlias {
		return safe
	}
	sum := sha256.Sum256([]byte(c.String()))
	suffix := aliasHashMark + hex.EncodeToString(sum[:aliasHashSize/2])
	return safe[:min(len(safe), maxAlias-len(suffix))] + suffix
}

// readAlias returns the capability of an alias that has no hash.
func readAlias(name string) (c wire.Capability, ok bool) {
	if hash := len(name) - aliasHashSize; hash > 0 && strings.HasSuffix(name[:hash], aliasHashMark) && wire.IsHex(name[hash:], aliasHashSize) {
		return c, false
	}
	node, tool, _ := strings.Cut(name, aliasJoint)
	c, err := wire.ParseCapability(node + "/" + tool)
	return c, err == nil && c.Node == node
}

// A toolList is the list of /mcp/all. It never changes.
type toolList struct {
	version        string // the gateway's, if it gave one
	modern, legacy [][]byte
	digest         [sha256.Size]byte
	byAlias        map[string]wire.Capability // for the names that cannot be read back
}

func newToolList(catalogue wire.Catalogue) (*toolList, error) {
	l, hash := &toolList{version: catalogue.Version, byAlias: make(map[string]wire.Capability, len(catalogue.Capabilities))}, sha256.New()
	for _, listing := range catalogue.Capabilities {
		capability, err := wire.ParseCapability(listing.Capability)
		if err != nil {
			return nil, err
		}
		definition, err := strictjson.Parse(listing.Definition)
		if err != nil {
			return nil, err
		}
		name := alias(capability)
		if _, taken := l.byAlias[name]; taken || !clientsAccept(definition) {
			continue
		}
		text := jsonrpc.AppendLine(nil, listing.Definition, jsonrpc.Edit{At: jsonrpc.SpanOf(definition.Get("name")), With: strictjson.Quote(name)})
		hash.Write(text)
		if l.byAlias[name], l.modern = capability, append(l.modern, text); !fitsLegacy(definition) {
			text = fitDefinition(text)
		}
		l.legacy = append(l.legacy, text)
	}
	hash.Sum(l.digest[:0])
	return l, nil
}

// resolve works on a nil list too.
func (l *toolList) resolve(name string) (wire.Capability, bool) {
	c, ok := readAlias(name)
	if !ok && l != nil {
		c, ok = l.byAlias[name]
	}
	return c, ok
}

// allTools shows every visible capability as an ordinary tool.
type allTools struct{ *Egress }

func (allTools) instructions() string {
	return "Each tool is named after its server and itself: server__tool."
}

func (t allTools) list(ctx context.Context, legacy bool) ([][]byte, error) {
	l, err := t.current(ctx)
	switch {
	case err != nil:
		return nil, err
	case legacy:
		return l.legacy, nil
	}
	return l.modern, nil
}

// current always asks the gateway, which sends the definitions only if they have changed.
func (t allTools) current(ctx context.Context) (l *toolList, err error) {
	request := wire.CatalogueRequest{Channels: t.Channels}
	if l = t.lastList.Load(); l != nil {
		request.Known = l.version
	}
	var catalogue wire.Catalogue
	if err := t.ask(ctx, wire.PathCatalogue, request, &catalogue); err != nil {
		if request.Known != "" { // which a gateway that was rolled back refuses. Scoped reads still need the aliases
			unversioned := *l
			unversioned.version = ""
			t.lastList.CompareAndSwap(l, &unversioned)
		}
		return nil, err
	}
	if request.Known == "" || catalogue.Version != request.Known {
		if l, err = newToolList(catalogue); err != nil {
			return nil, err
		}
		t.lastList.Store(l)
	}
	t.changes.note(l.digest)
	return l, nil
}

var definitionKinds = map[string]strictjson.Kind{
	"title": strictjson.String, "description": strictjson.String, "outputSchema": strictjson.Object, "annotations": strictjson.Object,
}

// clientsAccept reports whether a definition has the shape that MCP demands. For
// one that has not, a client would refuse the whole list, and so every other node's tools.
func clientsAccept(definition strictjson.Value) bool {
	for name, value := range definition.Members() {
		if kind, matters := definitionKinds[name]; matters && value.Kind() != kind && value.Kind() != strictjson.Null {
			return false
		}
	}
	return definition.Get("inputSchema").Get("type").Text() == "object"
}

func (t allTools) call(ctx context.Context, r request) (*hop.Response, error) {
	capability, ok := t.lastList.Load().resolve(r.Name)
	if !ok {
		l, err := t.current(ctx)
		if err != nil {
			return nil, err
		}
		if capability, ok = l.resolve(r.Name); !ok {
			return nil, wire.Absent(r.Name, "")
		}
	}
	d := r.callOf(capability.String(), r.http.Header.Get(IdempotencyHeader))
	resp, err := t.relay(ctx, &call{delivery: d, first: r, name: capability.Name, arguments: r.Arguments()})
	if refusal, ok := errors.AsType[*wire.Refusal](err); ok && refusal.Reason == wire.InvalidArguments {
		return r.Answer(mcp.ToolRefusal(refusal)), nil
	}
	return resp, err
}
