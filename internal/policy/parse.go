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
	data, err := readFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the policy: %w", err)
	}
	return data, nil
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxFileSize+1))
}

// Parse parses a policy file. Its error has one line for each mistake, in the
// form "filename:line: what is wrong".
func Parse(filename string, data []byte) (*Policy, error) {
	p, r := read(data)
	if err := r.err(filename); err != nil {
		return nil, err
	}
	// What later versions added is left out where a file lacks it, so that its digest stays.
	content := []any{p.TrustDomain, p.entries}
	if len(p.channels) > 0 || len(p.Operators) > 0 {
		content = append(content, p.channels, p.Operators)
	}
	hash := sha256.New()
	if err := json.MarshalWrite(hash, content, json.Deterministic(true)); err != nil {
		return nil, fmt.Errorf("%s: %w", filename, err)
	}
	p.Digest = fmt.Sprintf("%s%x", digestPrefix, hash.Sum(nil))
	return p, nil
}

// read returns as much of a policy as it can, and the reader that has its problems.
func read(data []byte) (*Policy, *reader) {
	p := &Policy{channels: map[string]channel{}, byPrefix: map[string][]*entry{}}
	r, root := newReader(data, "policy", `"trust_domain: bank.example"`)
	if root == nil {
		return p, r
	}
	r.file(p, *root)
	r.compileAll()
	slices.SortFunc(p.Operators, func(a, b Operator) int { return strings.Compare(a.Name, b.Name) })
	slices.SortFunc(p.entries, func(a, b *entry) int { return strings.Compare(a.Glob, b.Glob) })
	for _, e := range p.entries {
		prefix := literalPrefix(e.Glob)
		p.byPrefix[prefix] = append(p.byPrefix[prefix], e)
	}
	for _, e := range p.entries {
		if strings.ContainsAny(e.Glob, wildcards) {
			r.conflicts(e.Glob, []*entry{e})
		} else {
			r.conflicts(e.Glob, p.matching(e.Glob))
		}
	}
	return p, r
}

func (r *reader) file(p *Policy, root field) {
	fields := r.mapping(root)
	// The keys of another version would only bury this error under others.
	if i := index(fields, "version"); i >= 0 {
		if v := r.text(fields[i], verbatim); v != formatVersion {
			r.addf(fields[i].line, codeVersion, "this irca reads policy version %s, not %.20q; correct the version or upgrade irca", formatVersion, v)
			return
		}
	}
	fields = r.only(fields, fileKeys)
	for _, f := range fields {
		switch f.key {
		case "trust_domain":
			p.TrustDomain = r.text(f, trustDomain)
		case "nodes":
			for _, node := range r.mapping(f) {
				if err := checkNodeGlob(node.key); err != nil {
					r.addf(node.line, codeName, "%v", err)
					r.node(node) // for its other mistakes
					continue
				}
				p.entries = append(p.entries, r.node(node))
			}
		case "channels":
			for _, channel := range r.mapping(f) {
				r.channel(p, channel)
			}
		case "operators":
			for _, operator := range r.mapping(f) {
				p.Operators = append(p.Operators, r.operator(operator))
			}
		}
	}
	if index(fields, "trust_domain") < 0 {
		r.addf(root.line, codeMissing, `trust_domain is missing; add a line such as "trust_domain: bank.example"`)
	}
}

func (r *reader) channel(p *Policy, entry field) {
	fields := r.known(entry, channelKeys)
	c := channel{at: placeOf(entry, fields)}
	if i := index(fields, "min_trust"); i >= 0 {
		c.MinTrust = r.trust(fields[i])
	}
	name, err := channelName(entry.key)
	if err != nil {
		r.addf(entry.line, codeName, "%v", err)
	} else if first, ok := p.channels[name]; ok {
		r.addf(entry.line, codeDuplicate, "%q is the same channel as on line %d; keep one of them", entry.key, first.at.line)
	}
	p.channels[name] = c
}

func (r *reader) trust(f field) Trust { return Trust(r.text(f, oneOf(tiers...))) }

func (r *reader) node(node field) *entry {
	fields := r.known(node, nodeKeys)
	e := &entry{Glob: node.key, at: placeOf(node, fields)}
	var recordOnly []string
	for _, f := range fields {
		switch f.key {
		case "channels":
			e.Grant.Channels = r.set(f, channelName, maxListSize, "")
		case "roles":
			e.Grant.Roles = r.set(f, Label, maxListSize, "")
		case "tenant":
			e.Grant.Tenant = r.text(f, Label)
		case "service_accounts":
			e.ServiceAccounts = r.set(f, serviceAccount, maxListSize, "")
		case "spiffe_ids":
			e.SPIFFEIDs = r.set(f, spiffeID, maxListSize, "")
		case "updates":
			e.Updates = r.text(f, oneOf(updatesReview, updatesAuto))
		case "digests":
			e.Digests = r.set(f, definitionDigest, maxDigests, "")
		case "publisher":
			e.Publisher = r.text(f, publisherName)
		case "trust":
			e.Trust = r.trust(f)
		case "min_trust":
			e.Grant.MinTrust = r.trust(f)
		case keyInspect:
			e.Inspect = &NodeInspection{Service: r.inspection(f)}
			e.Inspect.Service.Line = f.line
		case "record_only":
			recordOnly = r.recordOnly(f, fields)
		case "tools", "prompts", "resources", "methods":
			for _, tool := range r.mapping(f) {
				in := sectionOf(f.key)
				e.add(r.entryOf(in, tool, r.known(tool, in.keys)))
			}
		case keyAgent:
			e.add(r.agent(f))
		}
	}
	slices.SortFunc(e.Tools, compareTools)
	if e.Inspect != nil {
		e.Inspect.RecordOnly = slices.Contains(recordOnly, keyInspect)
	}
	return e
}

func (e *entry) add(t ToolEntry) {
	if t.Effect == wire.Critical {
		e.criticalLine = t.at.line
	}
	e.Tools = append(e.Tools, t)
}

func (r *reader) entryOf(in section, tool field, fields []field) ToolEntry {
	ifEmpty := "a " + in.noun + "'s list cannot be empty; name at least one, or remove the key to lift the restriction"
	glob, err := in.spell(tool.key)
	if err != nil {
		r.addf(tool.line, codeName, "%v", err)
	}
	t := ToolEntry{Glob: in.namespace + glob, at: placeOf(tool, fields)}
	for _, f := range fields {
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
		case keyWhen:
			t.When = r.expression(f)
		case "message":
			t.Message = r.text(f, sentence)
		case keyApproval:
			t.Approval = r.expression(f)
		case "disclose":
			t.Disclose = r.set(f, fieldPath, maxListSize, "")
		case keyRate:
			t.Rate = new(r.rate(f))
		case keyInspect:
			t.Inspect = new(r.inspection(f))
		case "record_only":
			t.RecordOnly = r.recordOnly(f, fields)
		}
	}
	if t.Binding == wire.Scoped && (t.Approval != nil || t.Disclose != nil) {
		r.addf(tool.line, codeConflict, `%s %.80q: approval and disclose need a DET for each call; remove "binding: scoped"`, in.noun, tool.key)
	}
	if t.Message != "" && index(fields, keyWhen) < 0 {
		r.addf(t.at.lineOf("message"), codeNeeds, "message: it is what a caller hears when a when refuses, and this entry has none; add a when, or remove the message")
	}
	if t.Binding == wire.Scoped && cmp.Or(t.Effect, defaultEffect(in.namespace)) != wire.Read {
		r.addf(tool.line, codeNeeds, `%s %.80q: "binding: scoped" needs "effect: read" in the same entry; add it, or remove the binding`, in.noun, tool.key)
	}
	if t.Effect == wire.Critical && index(fields, "roles") < 0 {
		r.addf(tool.line, codeNeeds, `%s %.80q: "effect: critical" needs roles in the same entry; list those that may call it`, in.noun, tool.key)
	}
	return t
}

// conflicts checks the entries that are known to meet at one node.
func (r *reader) conflicts(node string, entries []*entry) {
	if first, rival := stated(entries, tenantOf); rival != nil {
		r.addf(rival.at.lineOf("tenant"), codeConflict, "node %q is in tenant %q here and in %q on line %d; keep one of them",
			node, rival.Grant.Tenant, first.Grant.Tenant, first.at.lineOf("tenant"))
	}
	if first, rival := stated(entries, publisherOf); rival != nil {
		r.addf(rival.at.lineOf("publisher"), codeConflict, "node %q has publisher %q here and %q on line %d; keep one of them",
			node, rival.Publisher, first.Publisher, first.at.lineOf("publisher"))
	}
	if auto := autoUpdater(entries); auto != nil {
		for _, e := range entries {
			if e.criticalLine != 0 {
				r.addf(e.criticalLine, codeConflict, `node %q has a critical tool here and "updates: auto" on line %d; give it "updates: review"`, node, auto.at.lineOf("updates"))
			}
		}
	}
}

func index(fields []field, key string) int {
	return slices.IndexFunc(fields, func(f field) bool { return f.key == key })
}
