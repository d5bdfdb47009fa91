package a2a

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
)

// A Card is an agent's description of itself, in the shape of either version or of both.
type Card struct {
	value     strictjson.Value
	endpoints []endpoint // one for each form that the mesh enforces, best first
}

type endpoint struct {
	Form
	path, tenant string
}

// ReadCard reads a card, extended or not.
func ReadCard(body []byte) (*Card, error) {
	if len(body) > wire.MaxDefinition {
		return nil, fmt.Errorf("the agent's card is larger than %d bytes", wire.MaxDefinition)
	}
	v, err := strictjson.Parse(body)
	if err != nil {
		return nil, fmt.Errorf("the agent's card: %w", err)
	}
	c := &Card{value: v}
	for entry := range v.Get("supportedInterfaces").Elements() {
		c.add(entry, Form{knownVersion(entry.Get("protocolVersion").Text()), entry.Get("protocolBinding").Text()})
	}
	c.add(v, Form{Legacy, cmp.Or(v.Get("preferredTransport").Text(), JSONRPC)})
	for entry := range v.Get("additionalInterfaces").Elements() {
		c.add(entry, Form{Legacy, entry.Get("transport").Text()})
	}
	switch {
	case v.Get("name").Text() == "":
		return nil, errors.New("the agent's card has no name")
	case len(c.endpoints) == 0:
		return nil, fmt.Errorf("the agent's card lists no HTTP address for %s or %s in A2A %s or %s", JSONRPC, REST, Modern, Legacy)
	}
	return c, nil
}

// add takes only the path of an address: a card cannot send the sidecar to another host.
func (c *Card) add(entry strictjson.Value, form Form) {
	address, err := url.Parse(entry.Get("url").Text())
	if _, listed := c.endpoint(form); listed || form.Version == "" || form.Binding != JSONRPC && form.Binding != REST ||
		err != nil || address.Scheme != "http" && address.Scheme != "https" {
		return
	}
	e := endpoint{Form: form, path: cmp.Or(address.EscapedPath(), "/")}
	if form.Version == Modern {
		e.tenant = entry.Get("tenant").Text()
	}
	c.endpoints = append(c.endpoints, e)
}

func (c *Card) endpoint(form Form) (endpoint, bool) {
	if i := slices.IndexFunc(c.endpoints, func(e endpoint) bool { return e.Form == form }); i >= 0 {
		return c.endpoints[i], true
	}
	return endpoint{}, false
}

// Forms names the versions and bindings of the agent that the mesh enforces, best first.
func (c *Card) Forms() (names []string) {
	for _, e := range c.endpoints {
		names = append(names, e.Version+" "+e.Binding)
	}
	return names
}

// Base returns the path at which the agent takes r's form. It refuses any tenant
// but the card's, since that would select another agent behind the same address.
func (c *Card) Base(r *Request) (string, error) {
	e, listed := c.endpoint(r.Form)
	switch {
	case !listed:
		return "", unsupportedVersion.fault("this agent does not speak A2A %s in %s: use an interface from its card", r.Version, r.Binding)
	case r.Tenant != e.tenant:
		return "", invalidParams.fault("the tenant must be that of the interface in the agent's card")
	}
	return e.path, nil
}

// For returns the card for a caller who reaches the agent at address. It is
// built from known keys alone, so it has no other address to call, no signature,
// and no security scheme: the caller's credentials do not cross the mesh.
func (c *Card) For(address string, allowPush bool) []byte {
	var skills [][]byte
	for skill := range c.value.Get("skills").Elements() {
		skills = append(skills, pick(skill, "id", "name", "description", "tags", "examples", "inputModes", "outputModes").JSON())
	}
	declared := c.value.Get("capabilities")
	capabilities := pick(declared, "streaming", "extensions", "extendedAgentCard", "stateTransitionHistory").
		With("pushNotifications", []byte(strconv.FormatBool(allowPush && isTrue(declared.Get("pushNotifications")))))
	card := pick(c.value, "name", "description", "version", "provider", "defaultInputModes", "defaultOutputModes", "supportsAuthenticatedExtendedCard").
		With("capabilities", capabilities.JSON()).With("skills", jsonrpc.Array(skills...))

	var modern, legacy [][]byte
	for _, e := range c.endpoints {
		modern = append(modern, jsonrpc.Object{}.WithText("url", address).WithText("protocolBinding", e.Binding).
			WithText("protocolVersion", e.Version).With("tenant", text(e.tenant)).JSON())
		if e.Version != Legacy || !c.value.Get("url").Exists() {
			continue
		}
		if legacy = append(legacy, jsonrpc.Object{}.WithText("url", address).WithText("transport", e.Binding).JSON()); len(legacy) == 1 {
			card = card.WithText("url", address).WithText("preferredTransport", e.Binding).WithText("protocolVersion", "0.3.0")
		}
	}
	if len(legacy) > 0 {
		card = card.With("additionalInterfaces", jsonrpc.Array(legacy...))
	}
	if c.value.Get("supportedInterfaces").Exists() || len(legacy) == 0 {
		card = card.With("supportedInterfaces", jsonrpc.Array(modern...))
	}
	return card.JSON()
}

// RewriteCard applies For to the card in the answer to GetCard or GetExtendedCard. An error in resp stays.
func (r *Request) RewriteCard(resp *hop.Response, address string, allowPush bool) error {
	body, err := readWhole(resp)
	if err != nil {
		return err
	}
	answer := r.readEvent(resp.Status, body)
	if answer.IsError {
		return nil
	}
	card, err := ReadCard(r.result(answer.root).Raw())
	if err == nil {
		setBody(resp, r.wrap(card.For(address, allowPush)))
	}
	return err
}
