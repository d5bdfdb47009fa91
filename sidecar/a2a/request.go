package a2a

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/strictjson"
	"irca/internal/wire"
	"irca/sidecar/chain"
	"irca/sidecar/mcp"
)

const (
	// Path is an agent's base at its ingress.
	Path = "/a2a"

	// CardPath is where an agent's card is, under its base.
	CardPath = "/.well-known/agent-card.json"

	maxID         = 1024 // bytes in the id of a request, message, task or context
	maxReferences = 256  // each costs a look-up of its owner
	maxParts      = 4096
)

// A Request is one request, which every parser reads the same way. It never changes.
type Request struct {
	Form
	Operation Operation
	ID        []byte           // of JSON-RPC, as written
	Params    strictjson.Value // JSON-RPC's params, or REST's body, or else its query

	Tenant     string
	Task       string   // that it reads, changes or continues
	References []string // further tasks that a message points to
	Context    string   // that a message joins, or that a list is filtered by
	MessageID  string
	Push       []string // where it asks the agent to send notifications

	method, path string // the path is below the base, with its query, and encoded anew
	header       hop.Header
	body         []byte
	parts        []part
	arguments    func() strictjson.Value
}

// Parse reads a request whose path begins with base. With an error, it still
// returns what Refuse needs to answer in the caller's form.
func Parse(req *hop.Request, base string) (*Request, error) {
	target, rawQuery, _ := strings.Cut(req.Path, "?")
	path, below := strings.CutPrefix(target, base)
	r := &Request{Form: Form{Modern, REST}, method: req.Method, body: req.Body}
	r.arguments = sync.OnceValue(r.writeArguments)
	if path == "" || path == "/" {
		r.Binding = JSONRPC
	} else if strings.HasPrefix(path, "/v1/") {
		r.Version = Legacy
	}
	if !below || path != "" && path[0] != '/' {
		return r, noSuchMethod()
	}
	query, err := parseQuery(rawQuery)
	if err != nil {
		return r, err
	}
	if req.Method != http.MethodPost && len(req.Body) > 0 {
		return r, invalidRequest.fault("only POST may have a body")
	}
	// a2a-go takes a URL that has a path for the card's own, so the base has the card too.
	if req.Method == http.MethodGet && slices.Contains([]string{CardPath, "/.well-known/agent.json", "", "/"}, path) {
		r.Operation, r.Binding, r.path = GetCard, REST, CardPath
		return r, nil
	}
	if r.Binding == JSONRPC {
		err = r.readEnvelope()
	} else {
		err = r.readPath(path[1:])
	}
	// A wrong content type or version explains the other errors, so it comes first.
	if err := r.readHeader(req.Header, query); err != nil {
		return r, err
	}
	if err != nil {
		return r, err
	}
	if err := r.readQuery(query); err != nil {
		return r, err
	}
	if err := r.readParams(); err != nil {
		return r, err
	}
	if r.Binding == JSONRPC && r.ID == nil {
		return r, invalidRequest.fault("the request needs an id")
	}
	return r, nil
}

func parseBody(body []byte) (strictjson.Value, error) {
	root, err := strictjson.Parse(body)
	if errors.Is(err, strictjson.ErrLimit) {
		return root, wire.Refuse(wire.TooLarge, "the request is not strict JSON: %v", err)
	} else if err != nil {
		return root, parseError.fault("the request is not strict JSON: %v", err)
	}
	return root, nil
}

func (r *Request) readEnvelope() error {
	if r.method != http.MethodPost {
		f := invalidRequest.fault("JSON-RPC uses POST; the agent's card is at %s below this address", CardPath)
		f.status = http.StatusMethodNotAllowed
		return f
	}
	root, err := parseBody(r.body)
	if err != nil {
		frame, _ := jsonrpc.Scan(r.body)
		id, _ := strictjson.Parse(frame.At(frame.ID)) // what does not parse is no id
		r.ID = requestID(id)
		return err
	}
	r.ID, r.Params = requestID(root.Get("id")), root.Get("params")
	r.Tenant = r.Params.Get("tenant").Text()
	method := root.Get("method").Text()
	_, hasLookalike := root.Lookalike("jsonrpc", "id", "method", "params")
	switch {
	case root.Kind() == strictjson.Array:
		return invalidRequest.fault("batches are not accepted: send one message per request")
	case root.Get("jsonrpc").Text() != "2.0" || method == "":
		return invalidRequest.fault(`the request must be an object with "jsonrpc":"2.0" and a method`)
	case r.ID == nil && isSet(root.Get("id")):
		return invalidRequest.fault("the id must be a string or a number")
	case hasLookalike:
		return invalidRequest.fault("a key differs from one of JSON-RPC's only in case, which servers read differently: spell it exactly")
	}
	for _, route := range routes {
		for _, version := range []string{Modern, Legacy} {
			if route.method(version) == method {
				r.Operation, r.Version = route.operation, version
				return nil
			}
		}
	}
	return noSuchMethod()
}

func requestID(v strictjson.Value) []byte {
	if (v.Kind() == strictjson.String || v.Kind() == strictjson.Number) && len(v.Raw()) <= maxID {
		return v.Raw()
	}
	return nil
}

func (r *Request) readPath(path string) (err error) {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if segments[i], err = url.PathUnescape(segment); err != nil || !isPlainSegment(segments[i]) {
			return invalidRequest.fault("the path has an empty segment, a dot segment or an encoded separator")
		}
	}
	if !r.findRoute(segments) {
		if r.Version == Legacy || segments[0] == "v1" || !r.findRoute(segments[1:]) {
			return noSuchMethod()
		}
		r.Tenant = segments[0]
	}
	for i, segment := range segments {
		segments[i] = url.PathEscape(segment)
	}
	r.path = "/" + strings.Join(segments, "/")
	if len(r.body) > 0 {
		r.Params, err = parseBody(r.body)
	}
	return err
}

// isPlainSegment reports whether no server, or proxy before it, can take decoded text for anything but one segment.
func isPlainSegment(text string) bool {
	isSpecial := func(c rune) bool { return c <= ' ' || c > '~' || strings.ContainsRune(`/\%?#;`, c) }
	return strings.Trim(text, ".") != "" && len(text) <= maxID && !strings.ContainsFunc(text, isSpecial)
}

func (r *Request) findRoute(segments []string) bool {
	for _, route := range routes {
		if ids, ok := route.match(r.Version, segments); ok && route.httpMethod == r.method {
			if r.Operation = route.operation; len(ids) > 0 {
				r.Task = ids[0]
			}
			return true
		}
	}
	return false
}

func parseQuery(raw string) (url.Values, error) {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return nil, invalidRequest.fault("the query is not URL-encoded")
	}
	for name, values := range query {
		if len(values) > 1 || name != versionHeader && strings.HasPrefix(strings.ToLower(name), "a2a-") {
			return nil, invalidRequest.fault("the query repeats %.40q, or has it in the place of a header", name)
		}
	}
	return query, nil
}

func (r *Request) readQuery(query url.Values) (err error) {
	if query.Del(versionHeader); len(query) == 0 {
		return nil
	}
	if r.method == http.MethodPost {
		return invalidRequest.fault("a POST has its parameters in the body, not in the query")
	}
	var params jsonrpc.Object
	for name := range query {
		params = params.WithText(name, query.Get(name))
	}
	r.path += "?" + query.Encode()
	r.Params, err = parseBody(params.JSON())
	return err
}

// Tasks returns every task that the request names. All must be the caller's.
func (r *Request) Tasks() []string {
	if r.Task == "" {
		return r.References
	}
	return append([]string{r.Task}, r.References...)
}

// The kinds of id that tie a request to one instance.
const (
	TaskPrefix    = "task "
	ContextPrefix = "context "
)

// Sought returns the id that ties the request to one instance, after its prefix, or "".
func (r *Request) Sought() string {
	if tasks := r.Tasks(); len(tasks) > 0 {
		return TaskPrefix + tasks[0]
	} else if r.Context != "" {
		return ContextPrefix + r.Context
	}
	return ""
}

// UsesPush reports whether the request sets, reads or deletes an address for notifications.
func (r *Request) UsesPush() bool { return len(r.Push) > 0 || r.Operation.isAboutPush() }

// Traced returns r with the trace context and the baggage of an MCP request.
func (r *Request) Traced(trace chain.Context, baggage string) *Request {
	traced := *r
	traced.header = slices.Clone(r.header)
	if trace.TraceID != "" {
		traced.header.Set("Traceparent", trace.Traceparent())
	}
	for name, value := range map[string]string{"Tracestate": trace.State, "Baggage": baggage} {
		if value != "" && !strings.ContainsFunc(value, func(c rune) bool { return c < ' ' || c > '~' }) {
			traced.header.Set(name, value)
		}
	}
	return &traced
}

// IdempotencyKey returns the messageId, or its hash if it is too long for a key.
func (r *Request) IdempotencyKey() string {
	if len(r.MessageID) <= wire.MaxIdempotencyKey {
		return r.MessageID
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(r.MessageID)))
}

// To returns the request as it may move on to a base: with the body that was
// checked, and only the headers that are traces or that Canonical covers.
func (r *Request) To(base string) *hop.Request {
	return &hop.Request{Method: r.method, Path: join(base, r.path), Header: slices.Clone(r.header), Body: r.body}
}

func join(base, path string) string {
	if path == "" {
		return base
	}
	return strings.TrimSuffix(base, "/") + path
}

// withParams is To with no base, and with other parameters in the body, if there is one.
func (r *Request) withParams(params jsonrpc.Object) *hop.Request {
	req := r.To("")
	if r.Binding == JSONRPC {
		req.Body = jsonrpc.Request(r.ID, routeOf(r.Operation).method(r.Version), params.JSON())
	} else if len(req.Body) > 0 {
		req.Body = params.JSON()
	}
	return req
}

// compose makes a request of the mesh's own, and parses it like any other.
func compose(form Form, operation Operation, tenant, task string, params jsonrpc.Object) (*Request, error) {
	route := routeOf(operation)
	req := &hop.Request{Method: http.MethodPost, Header: hop.Header{{Name: versionHeader, Value: form.Version}, {Name: "Content-Type", Value: mcp.JSON}}}
	if form.Binding == JSONRPC {
		params = params.With("tenant", text(tenant)).With("id", text(task))
		req.Body = jsonrpc.Request([]byte(`"irca"`), route.method(form.Version), params.JSON())
		return Parse(req, "")
	}
	if tenant != "" {
		req.Path = "/" + url.PathEscape(tenant)
	}
	req.Method = route.httpMethod
	req.Path += "/" + strings.Replace(route.path(form.Version), "*", url.PathEscape(task), 1)
	if req.Method == http.MethodPost {
		req.Body = params.JSON()
	}
	return Parse(req, "")
}
