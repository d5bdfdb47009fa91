package policy

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"irca/internal/wire"
)

// Limits that keep matching quick, in bytes.
const (
	MaxURI     = 4096
	maxURIGlob = 512
)

// ErrAmbiguousURI refuses a URI by which a rule could be dodged.
var ErrAmbiguousURI = errors.New("servers read this URI in different ways: write it without dot segments, backslashes, control characters, " +
	"surrounding spaces, encoded slashes, double encoding or a stray %")

// Resources decides on the URIs of one node.
type Resources struct {
	node    *Node
	entries []resourceEntry
}

type resourceEntry struct {
	ToolEntry
	folded, loose string // the glob, as it is matched against those forms of a URI
}

// Resources returns what the policy says of the node's resources.
func (n *Node) Resources() Resources {
	r := Resources{node: n}
	for _, t := range n.Tools {
		if glob, ok := strings.CutPrefix(t.Glob, wire.ResourcePrefix); ok {
			r.entries = append(r.entries, resourceEntry{t, wire.Fold(glob), loosen(glob)})
		}
	}
	return r
}

// Rules returns rules of which one admits a caller if, and only if, it may read
// some URI. They are those of the least special URI under each entry, and under none.
func (r Resources) Rules() []Rule {
	generic := strings.NewReplacer("*", strings.Repeat("\x00", maxURIGlob+1), "?", "\x00")
	rules := []Rule{r.node.Rule(generic.Replace(wire.Resources))}
	for _, e := range r.entries {
		rules = append(rules, r.node.Rule(generic.Replace(e.Glob)))
	}
	return rules
}

// Rule returns the rule for a URI. Only the exact spelling can earn what an entry
// grants, and every spelling that a server might take for it bears what the entry restricts.
func (r Resources) Rule(uri string) (Rule, error) {
	if len(r.entries) == 0 {
		return r.node.Rule(wire.Resources), nil
	}
	whole, base, err := decodeURI(uri)
	if err != nil {
		return Rule{}, err
	}
	rule := r.node.Rule(wire.ResourcePrefix + whole)
	if base != whole {
		bare := r.node.Rule(wire.ResourcePrefix + base)
		rule.Channels, rule.Roles = intersect(rule.Channels, bare.Channels), append(rule.Roles, bare.Roles...)
	}
	folded, loose := wire.Fold(whole), loosen(base)
	looseForms := []string{loose, loose + "/", loosen(whole), pathParameters.ReplaceAllString(loose, "")}
	for _, e := range r.entries {
		if !match(e.folded, folded) && !slices.ContainsFunc(looseForms, func(form string) bool { return match(e.loose, form) }) {
			continue
		}
		if e.Channels != nil {
			rule.Channels = intersect(rule.Channels, e.Channels)
		}
		if e.Roles != nil {
			rule.Roles = append(rule.Roles, e.Roles)
		}
	}
	return rule, nil
}

var (
	scheme         = regexp.MustCompile(`^[a-z][a-z0-9+.-]*:`)
	dotSegment     = regexp.MustCompile(`(^|[/:])\.\.?($|[/;])`)
	percentEscape  = regexp.MustCompile(`%[0-9a-fA-F]{2}`)
	pathParameters = regexp.MustCompile(`;[^/]*`)
	hostTrimmings  = regexp.MustCompile(`^.*@|\.?(:0*(80|443)?)?$`) // the user, a final dot, a default port
)

// decodeURI undoes percent-encoding. base lacks the query and the fragment.
func decodeURI(uri string) (whole, base string, err error) {
	encoded := uri
	if end := strings.IndexAny(uri, "?#"); end >= 0 {
		encoded = uri[:end]
	}
	whole, err = url.PathUnescape(uri)
	base, _ = url.PathUnescape(encoded) // it fails only if the whole does
	if err != nil || !utf8.ValidString(whole) || strings.ContainsFunc(whole, unicode.IsControl) || strings.TrimSpace(base) != base || strings.TrimSpace(uri) != uri ||
		strings.Count(base, "/") != strings.Count(encoded, "/") || strings.Contains(base, `\`) ||
		dotSegment.MatchString(base) || percentEscape.MatchString(base) {
		return "", "", ErrAmbiguousURI
	}
	return whole, base, nil
}

// loosen removes from a URI or a glob what some server ignores: case, repeated
// and final slashes, a host's trimmings, and the localhost of a file.
func loosen(uri string) string {
	uri = wire.Fold(uri)
	prefix := scheme.FindString(uri)
	segments := strings.FieldsFunc(uri[len(prefix):], func(r rune) bool { return r == '/' })
	if prefix == "" {
		return strings.Join(segments, "/")
	}
	if len(segments) > 0 {
		if segments[0] = hostTrimmings.ReplaceAllString(segments[0], ""); prefix == "file:" && segments[0] == "localhost" {
			segments = segments[1:]
		}
	}
	return prefix + "/" + strings.Join(segments, "/")
}

// uriGlob spells a key under resources as URIs are matched: decoded.
func uriGlob(glob string) (string, error) {
	decoded, err := url.PathUnescape(glob)
	switch {
	case glob == "" || len(glob) > maxURIGlob:
		return "", fmt.Errorf("a glob of URIs must be 1 to %d bytes long; write one that is", maxURIGlob)
	case strings.ContainsAny(glob, "{}"):
		return "", fmt.Errorf("%.80q is a template, and would match none of its URIs; write * for each variable", glob)
	case err != nil:
		return "", fmt.Errorf("%.80q has a stray %%; write it as %%25", glob)
	case !strings.ContainsAny(glob, wildcards+":"):
		return "", fmt.Errorf("%.80q is not a URI; write its scheme too, as in file:///srv/*", glob)
	}
	return decoded, nil
}
