package policy

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"irca/internal/wire"
)

const formatVersion = "1"

// Limits on a policy file.
const (
	maxFileSize = 16 << 20
	maxListSize = 64 // channels, roles or examples in one list, which keeps a DET small
	maxDigests  = 10_000
)

// ReadFile returns the text at path, or as much of a huge one as Parse needs to refuse it.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading the policy: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("reading the policy: %w", err)
	}
	return data, nil
}

// Parse parses a policy file. Its error has one line for each mistake, in the
// form "filename:line: what is wrong".
func Parse(filename string, data []byte) (*Policy, error) {
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s: the policy is larger than %d MiB; use a glob for what many nodes share", filename, maxFileSize>>20)
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filename, err)
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	r := &reader{lines: strings.SplitAfter(text, "\n")}
	var domain string
	var entries []*entry
	switch roots, err := documents(text); {
	case err != nil:
		r.syntaxError(err)
	case len(roots) == 0:
		r.addf(1, `the policy is empty; begin with a line such as "trust_domain: bank.example"`)
	case len(roots) > 1:
		r.addf(roots[1].Line, `a second YAML document begins here; remove the "---" and keep all nodes under one key`)
	default:
		domain, entries = r.file(field{"policy", roots[0].Line, roots[0]})
	}

	slices.SortFunc(entries, func(a, b *entry) int { return strings.Compare(a.Glob, b.Glob) })
	p := &Policy{TrustDomain: domain, byPrefix: make(map[string][]*entry, len(entries))}
	for _, e := range entries {
		prefix := literalPrefix(e.Glob)
		p.byPrefix[prefix] = append(p.byPrefix[prefix], e)
	}
	for _, e := range entries {
		if strings.ContainsAny(e.Glob, wildcards) {
			r.conflicts(e.Glob, []*entry{e})
		} else {
			r.conflicts(e.Glob, p.matching(e.Glob))
		}
	}
	if err := r.err(filename); err != nil {
		return nil, err
	}

	hash := sha256.New()
	if err := json.MarshalWrite(hash, []any{domain, entries}); err != nil {
		return nil, fmt.Errorf("%s: %w", filename, err)
	}
	p.Digest = fmt.Sprintf("%s%x", digestPrefix, hash.Sum(nil))
	return p, nil
}

func (r *reader) file(root field) (domain string, entries []*entry) {
	fields := r.mapping(root)
	// The keys of another version would only bury this error under others.
	if i := index(fields, "version"); i >= 0 {
		if v := r.text(fields[i], verbatim); v != formatVersion {
			r.addf(fields[i].line, "this irca reads policy version %s, not %.20q; correct the version or upgrade irca", formatVersion, v)
			return "", nil
		}
	}
	for _, f := range fields {
		switch f.key {
		case "version":
		case "trust_domain":
			domain = r.text(f, trustDomain)
		case "nodes":
			for _, node := range r.mapping(f) {
				if err := checkNodeGlob(node.key); err != nil {
					r.addf(node.line, "%v", err)
					r.node(node) // for its other mistakes
					continue
				}
				entries = append(entries, r.node(node))
			}
		default:
			r.unknown(f, "version", "trust_domain", "nodes")
		}
	}
	if index(fields, "trust_domain") < 0 {
		r.addf(root.line, `trust_domain is missing; add a line such as "trust_domain: bank.example"`)
	}
	return domain, entries
}

func (r *reader) node(node field) *entry {
	e := &entry{Glob: node.key}
	for _, f := range r.mapping(node) {
		switch f.key {
		case "channels":
			e.Grant.Channels = r.set(f, channelName, maxListSize, "")
		case "roles":
			e.Grant.Roles = r.set(f, Label, maxListSize, "")
		case "tenant":
			e.Grant.Tenant, e.tenantLine = r.text(f, Label), f.line
		case "updates":
			e.Updates, e.updatesLine = r.text(f, oneOf(updatesReview, updatesAuto)), f.line
		case "digests":
			e.Digests = r.set(f, definitionDigest, maxDigests, "")
		case "tools", "prompts", "resources", "methods":
			for _, tool := range r.mapping(f) {
				t := r.tool(sectionOf(f.key), tool)
				if t.Effect == wire.Critical {
					e.criticalLine = tool.line
				}
				e.Tools = append(e.Tools, t)
			}
			slices.SortFunc(e.Tools, compareTools)
		default:
			r.unknown(f, "channels", "roles", "tenant", "updates", "digests", "tools", "prompts", "resources", "methods")
		}
	}
	return e
}

func (r *reader) tool(in section, tool field) ToolEntry {
	ifEmpty := "a " + in.noun + "'s list cannot be empty; name at least one, or remove the key to lift the restriction"
	glob, err := in.spell(tool.key)
	if err != nil {
		r.addf(tool.line, "%v", err)
	}
	t := ToolEntry{Glob: in.namespace + glob}
	fields := r.mapping(tool)
	for _, f := range fields {
		if !slices.Contains(in.keys, f.key) {
			r.unknown(f, in.keys...)
			continue
		}
		switch f.key {
		case "effect":
			t.Effect = wire.Effect(r.text(f, oneOf(wire.Read, wire.Write, wire.Critical)))
		case "binding":
			t.Binding = wire.Binding(r.text(f, oneOf(wire.Exact, wire.Scoped)))
		case "channels":
			t.Channels = r.set(f, channelName, maxListSize, ifEmpty)
		case "roles":
			t.Roles = r.set(f, Label, maxListSize, ifEmpty)
		case "examples":
			t.Examples = r.set(f, verbatim, maxListSize, "")
		}
	}
	if t.Binding == wire.Scoped && cmp.Or(t.Effect, defaultEffect(in.namespace)) != wire.Read {
		r.addf(tool.line, `%s %.80q: "binding: scoped" needs "effect: read" in the same entry`, in.noun, tool.key)
	}
	if t.Effect == wire.Critical && index(fields, "roles") < 0 {
		r.addf(tool.line, `%s %.80q: "effect: critical" needs roles in the same entry`, in.noun, tool.key)
	}
	return t
}

func (r *reader) unknown(f field, known ...string) {
	switch f.key {
	case "when", "disclose", "approval", "rate":
		r.addf(f.line, "this version of irca does not support %q and would not enforce it; remove it", f.key)
	default:
		r.addf(f.line, "unknown key %.80q; %s", f.key, suggest(f.key, known))
	}
}

// conflicts checks the entries that are known to meet at one node.
func (r *reader) conflicts(node string, entries []*entry) {
	if first, rival := statedTenants(entries); rival != nil {
		r.addf(rival.tenantLine, "node %q is in tenant %q here and in %q on line %d; a node has one tenant",
			node, rival.Grant.Tenant, first.Grant.Tenant, first.tenantLine)
	}
	if auto := autoUpdater(entries); auto != nil {
		for _, e := range entries {
			if e.criticalLine != 0 {
				r.addf(e.criticalLine, `node %q has a critical tool here and "updates: auto" on line %d; give it "updates: review"`, node, auto.updatesLine)
			}
		}
	}
}

func index(fields []field, key string) int {
	return slices.IndexFunc(fields, func(f field) bool { return f.key == key })
}
