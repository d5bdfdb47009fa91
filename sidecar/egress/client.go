package egress

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"sync"

	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

const (
	logLevelKey = "io.modelcontextprotocol/logLevel"

	maxCapability = 256  // bytes of the settings of one capability
	maxLogLevels  = 4096 // sessions whose level is remembered
)

// capabilityFor names the capability that each of a server's requests needs.
var capabilityFor = map[string]string{"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}

var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// A client is the sender of a request to /mcp or /mcp/all.
type client struct {
	id           string // of its session or its pipe; over HTTP a modern client has none
	version      string
	capabilities strictjson.Value
	logLevel     string
}

// newSessionID returns the id of a legacy session. It holds what the handshake
// settled, so there is no table to fill or to lose in a restart.
func newSessionID(version string, capabilities strictjson.Value) string {
	settled := jsonrpc.Object{}.WithText("version", version).With("capabilities", relayable(capabilities))
	return wire.NewID() + "." + base64.RawURLEncoding.EncodeToString(settled.JSON())
}

func (e *Egress) clientOf(r request) client {
	if r.Version != "" {
		return client{r.pipe, r.Version, r.Meta().Get(mcp.CapabilitiesKey), r.Meta().Get(logLevelKey).Text()}
	}
	id := r.ownSession()
	_, encoded, _ := strings.Cut(r.session(), ".")
	text, _ := base64.RawURLEncoding.DecodeString(encoded)
	settled, _ := strictjson.Parse(text) // an id from elsewhere settles nothing
	version := cmp.Or(settled.Get("version").Text(), r.http.Header.Get(mcp.VersionHeader), revisionWithBatches)
	return client{id, version, settled.Get("capabilities"), e.levels.get(id)}
}

func (r request) session() string { return r.http.Header.Get(mcp.SessionHeader) }

// ownSession is what the egress keeps r's session under, or "". An id that two users send names two sessions.
func (r request) ownSession() string {
	if r.session() == "" {
		return ""
	}
	return wire.Owner(r.session(), r.behalf.UserName())
}

// relayable returns those of a client's capabilities that the egress can pass on.
func relayable(capabilities strictjson.Value) []byte {
	var kept jsonrpc.Object
	for _, name := range []string{"elicitation", "roots", "sampling"} {
		if declared := capabilities.Get(name); declared.Kind() == strictjson.Object {
			settings := declared.AppendCanonical(nil)
			if len(settings) > maxCapability {
				settings = []byte("{}")
			}
			kept = kept.With(name, settings)
		}
	}
	return kept.JSON()
}

func (c client) isModern() bool { return mcp.IsModern(c.version) }

func (c client) canAnswer(method string) bool {
	name, known := capabilityFor[method]
	return known && c.capabilities.Get(name).Kind() == strictjson.Object
}

// takesLogs reports whether c gets log messages. A modern client has to ask for them.
func (c client) takesLogs() bool { return c.logLevel != "" || c.id != "" && !c.isModern() }

func (c client) wantsLog(level string) bool {
	return c.takesLogs() && slices.Index(logLevels, level) >= slices.Index(logLevels, c.logLevel)
}

// levels holds what legacy sessions have asked for with logging/setLevel.
type levels struct {
	mu        sync.Mutex
	bySession map[string]userLevel
}

type userLevel struct{ user, level string }

func (l *levels) get(session string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.bySession[session].level
}

// set with no level forgets the session. The forgotten get what their servers choose to send.
func (l *levels) set(session, user, level string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if delete(l.bySession, session); session == "" || level == "" {
		return
	}
	if l.bySession == nil {
		l.bySession = map[string]userLevel{}
	}
	if len(l.bySession) == maxLogLevels {
		maps.DeleteFunc(l.bySession, func(_ string, kept userLevel) bool { return kept.user == user })
	}
	for other := range l.bySession { // a user who had none displaces one
		if len(l.bySession) < maxLogLevels {
			break
		}
		delete(l.bySession, other)
	}
	l.bySession[session] = userLevel{user, level}
}
