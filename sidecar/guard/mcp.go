package guard

import (
	"cmp"
	"crypto/sha256"
	"strings"

	"irca/identity/det"
	"irca/internal/policy"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
	"irca/xds"
)

type mcpMessage struct{ *mcp.Message }

func (m mcpMessage) method() string    { return cmp.Or(m.Method, "a resumed stream") }
func (m mcpMessage) canonical() []byte { return m.Canonical() }
func (m mcpMessage) changesTask() bool { return m.ChangesTask() }
func (m mcpMessage) isEndless() bool   { return !m.IsCall() && m.Method != mcp.MethodReadResource }

func (m mcpMessage) capability() string {
	if !m.IsCall() {
		return ""
	}
	return m.Capability()
}

func (m mcpMessage) ungoverned(isSession bool) error {
	if err := m.Ungoverned(); err != nil {
		return err
	}
	if isSession && m.Class() == mcp.Unknown {
		return m.NoSuchMethod()
	}
	return nil
}

func (m mcpMessage) findNeeds(p *Pass) error {
	if m.Method != mcp.MethodOutcome && p.guard.Catalogue().Card != nil {
		return p.absent("it is an agent, and the request is of MCP")
	}
	for _, uri := range m.URIs {
		if len(uri) > policy.MaxURI {
			return wire.Refuse(wire.TooLarge, "the URI is longer than %d bytes", policy.MaxURI)
		}
		p.needs = append(p.needs, wire.ResourcePrefix+uri)
	}
	for _, name := range m.Prompts {
		p.needs = append(p.needs, wire.PromptPrefix+name)
	}
	for _, id := range m.Tasks {
		name, err := p.startedBy(id)
		if err != nil {
			return err
		}
		p.needs = append(p.needs, name)
	}
	if m.Related == "" {
		return nil
	}
	_, err := p.startedBy(m.Related)
	return err
}

func (m mcpMessage) hidden(need string, cause error) error {
	if uri, isResource := strings.CutPrefix(need, wire.ResourcePrefix); isResource {
		return m.NoSuchResource(uri, cause.Error())
	}
	if len(m.Tasks) > 0 {
		return wire.Refuse(wire.PolicyDenied, "the policy no longer allows the call that started this task; ask an operator").Because(cause.Error())
	}
	return mcp.NoSuchPrompt(cause.Error())
}

func (m mcpMessage) vet(s *xds.State, p *Pass) error {
	if p.Tool == nil || m.Method == mcp.MethodOutcome {
		return nil
	}
	if m.Method == mcp.MethodCallTool {
		if err := p.Tool.Schema().Check(m.Arguments()); err != nil {
			return err
		}
	}
	if !p.takeRule(s) {
		return nil
	}
	arguments := det.Arguments(m.Method, m.Params)
	return p.judge(s, arguments, arguments)
}

func (m mcpMessage) fingerprint() [sha256.Size]byte { return m.Fingerprint() }

func (m mcpMessage) round() (responses, state strictjson.Value, later bool) {
	responses, state = m.Params.Get("inputResponses"), m.Params.Get("requestState")
	return responses, state, responses.Exists() || state.Exists()
}
