package policy

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"irca/internal/wire"
)

// The keys that only an agent has.
const (
	keyAgent    = "agent"
	keyPush     = "push"
	keyReceives = "receives"
	keyContexts = "contexts"
)

// The values of the contexts key.
const (
	contextsAny    = "any"
	contextsIssued = "issued"
)

const (
	defaultReceivedBytes = 64 << 10
	maxReceivedBytes     = 16 << 20
)

// AgentTerms is what one agent key says beyond what it could say of a tool.
type AgentTerms struct {
	Push           []string   `json:"push,omitzero"` // nil where the entry is silent
	Receives       *Reduction `json:"receives,omitzero"`
	IssuedContexts bool       `json:"issued_contexts,omitzero"`
}

// A Reduction limits what an agent receives to a message's own parts.
type Reduction struct {
	Kinds      []string `json:"parts"`
	MediaTypes []string `json:"media_types"`
	MaxBytes   int      `json:"max_bytes"`
}

// Reductions returns the limits on what the agent receives. Each applies.
func (r *Rule) Reductions() (all []Reduction) {
	for _, terms := range r.agent {
		if terms.Receives != nil {
			all = append(all, *terms.Receives)
		}
	}
	return all
}

// AcceptsNewContexts reports whether a caller may choose the id of a context.
func (r *Rule) AcceptsNewContexts() bool {
	return !slices.ContainsFunc(r.agent, func(terms *AgentTerms) bool { return terms.IssuedContexts })
}

// AllowsPush reports whether the agent may send push notifications at all, and to each of addresses.
func (r *Rule) AllowsPush(addresses ...string) (allowed bool) {
	for _, terms := range r.agent {
		if terms.Push == nil {
			continue
		}
		if slices.ContainsFunc(addresses, terms.barsPush) {
			return false
		}
		allowed = true
	}
	return allowed
}

func (t *AgentTerms) barsPush(address string) bool {
	origin, path, err := splitPushAddress(address)
	return err != nil || !slices.ContainsFunc(t.Push, func(allowed string) bool {
		allowedOrigin, allowedPath, _ := splitPushAddress(allowed)
		return origin == allowedOrigin && strings.HasPrefix(path+"/", strings.TrimSuffix(allowedPath, "/")+"/")
	})
}

// plainAddress leaves out all that URL parsers read differently: users, backslashes,
// escapes in the host or the path, empty segments, and anything but printable ASCII.
var plainAddress = regexp.MustCompile(`^(?i:https?)://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])(:[1-9][0-9]*)?(/[\w.~:@=+-]+)*/?(\?[\w.~:@=+&%/,-]*)?$`)

func splitPushAddress(address string) (origin, path string, err error) {
	u, err := url.Parse(address)
	if err != nil || !plainAddress.MatchString(address) || strings.Contains(u.Path, "..") || strings.Contains(u.Path+"/", "/./") {
		return "", "", errors.New("not a plain HTTP URL")
	}
	port := "443"
	if u.Scheme == "http" {
		port = "80"
	}
	return u.Scheme + " " + strings.ToLower(u.Hostname()) + " " + cmp.Or(u.Port(), port), u.Path, nil
}

func pushAddress(s string) (string, error) {
	if _, _, err := splitPushAddress(s); err != nil || strings.Contains(s, "?") {
		return "", fmt.Errorf("%.80q is not a plain HTTP URL; write one with no user, query or glob, as in https://hooks.example/a2a, which also allows what is below it", s)
	}
	return s, nil
}

var mediaPattern = regexp.MustCompile(`^(\*/\*|[a-z0-9.+_-]+/(\*|[a-z0-9.+_-]+))$`)

func mediaType(s string) (string, error) {
	if s = strings.ToLower(s); !mediaPattern.MatchString(s) {
		return "", fmt.Errorf("%.80q is not a media type; write it as in text/plain or image/*", s)
	}
	return s, nil
}

// agent reads the entry of a node's one capability as an A2A agent.
func (r *reader) agent(agent field) ToolEntry {
	agent.key = wire.Agent
	fields := r.known(agent, agentKeys)
	t := r.entryOf(sectionOf(keyAgent), agent, fields)
	t.Agent = new(AgentTerms)
	for _, f := range fields {
		switch f.key {
		case keyPush:
			t.Agent.Push = r.set(f, pushAddress, maxListSize, "the list is empty; name an address, or remove the key to allow none")
		case keyReceives:
			t.Agent.Receives = r.reduction(f)
		case keyContexts:
			t.Agent.IssuedContexts = r.text(f, oneOf(contextsAny, contextsIssued)) == contextsIssued
		}
	}
	return t
}

func (r *reader) reduction(receives field) *Reduction {
	const ifEmpty = "the list is empty, so no message would pass; name at least one"
	reduction := &Reduction{Kinds: []string{"data", "text"}, MediaTypes: []string{"*/*"}, MaxBytes: defaultReceivedBytes}
	for _, f := range r.known(receives, receivesKeys) {
		switch f.key {
		case "parts":
			reduction.Kinds = r.set(f, oneOf("text", "data", "file", "url"), maxListSize, ifEmpty)
		case "media_types":
			reduction.MediaTypes = r.set(f, mediaType, maxListSize, ifEmpty)
		case "max_bytes":
			r.text(f, func(s string) (_ string, err error) {
				if reduction.MaxBytes, err = strconv.Atoi(s); err != nil || reduction.MaxBytes < 1 || reduction.MaxBytes > maxReceivedBytes {
					return "", fmt.Errorf("%.80q is not a size; write a number of bytes from 1 to %d, with no unit", s, maxReceivedBytes)
				}
				return s, nil
			})
		}
	}
	return reduction
}

func (x *explainer) agentTerms(target *Node, rule Rule) {
	if !rule.AllowsPush() {
		x.stepf(keyPush, nil, "push notifications are refused")
	}
	for _, t := range target.Tools {
		if t.Agent == nil {
			continue
		}
		if t.Agent.Push != nil {
			x.stepf(keyPush, []int{t.at.lineOf(keyPush)}, "notifications may go to %s", listed(t.Agent.Push))
		}
		if limits := t.Agent.Receives; limits != nil {
			x.stepf(keyReceives, []int{t.at.lineOf(keyReceives)}, "only the message's own parts: %s of the types %s, in %d bytes", listed(limits.Kinds), listed(limits.MediaTypes), limits.MaxBytes)
		}
		if t.Agent.IssuedContexts {
			x.stepf(keyContexts, []int{t.at.lineOf(keyContexts)}, "only those that the agent gave to this caller")
		}
	}
}
