package upstream

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"irca/internal/hop"
	"irca/internal/jsonrpc"
	"irca/internal/textfile"
	"irca/internal/wire"
)

const (
	maxHeaderFile = 16 << 10
	maxErrorBody  = 1 << 20
)

// A HeaderFile is a header whose value is Prefix and the text of a file. The
// file is read for each request, so a new secret takes effect at once.
type HeaderFile struct{ Name, Prefix, Path string }

func (f HeaderFile) read() (hop.Field, error) {
	text, err := textfile.Read(f.Path, maxHeaderFile)
	switch text = strings.TrimSpace(text); {
	case err != nil:
		if failed, ok := errors.AsType[*fs.PathError](err); ok {
			err = failed.Err // without the path, which by mistake may be the secret itself
		}
		return hop.Field{}, fmt.Errorf("cannot read the file for header %s (%w): give the path of a file that holds its value", f.Name, err)
	case text == "" || !httpguts.ValidHeaderFieldValue(text):
		return hop.Field{}, fmt.Errorf("%s must hold the value of header %s, on one line, and nothing else", f.Path, f.Name)
	}
	return hop.Field{Name: f.Name, Value: f.Prefix + text}, nil
}

// Bearer returns what reads an Authorization header from the token in a file, which it tries once. It is nil for no file.
func Bearer(path string) (authorization func() (string, error), err error) {
	if path == "" {
		return nil, nil
	}
	authorization = func() (string, error) {
		f, err := HeaderFile{Name: "Authorization", Prefix: "Bearer ", Path: path}.read()
		return f.Value, err
	}
	_, err = authorization()
	return authorization, err
}

// credentials are the headers that the operator adds to each request.
type credentials struct {
	fixed hop.Header
	files []HeaderFile
}

func newCredentials(config HTTPConfig) (credentials, error) {
	// Client configurations often repeat the protocol's own headers, which vary by request.
	c := credentials{slices.DeleteFunc(slices.Clone(config.Header), isReserved), config.HeaderFiles}
	for _, f := range c.fixed {
		if !httpguts.ValidHeaderFieldName(f.Name) || !httpguts.ValidHeaderFieldValue(f.Value) {
			return c, fmt.Errorf("header %q has a character that HTTP forbids: remove it", f.Name)
		}
	}
	for _, f := range c.files {
		if !httpguts.ValidHeaderFieldName(f.Name) || isReserved(hop.Field{Name: f.Name}) {
			return c, fmt.Errorf("%q is not a header that can be set: name one such as Authorization or X-Api-Key", f.Name)
		}
	}
	return c, c.addTo(new(hop.Request))
}

func isReserved(f hop.Field) bool {
	return f.HasPrefix("Mcp-") || f.HasPrefix("Irca-") || f.HasPrefix("Content-") || slices.ContainsFunc([]string{"Accept", "Accept-Encoding", "Last-Event-ID"}, f.Is)
}

func (c credentials) exist() bool { return len(c.fixed)+len(c.files) > 0 }

// addTo leaves alone the header that req came with.
func (c credentials) addTo(req *hop.Request) error {
	if !c.exist() {
		return nil
	}
	added := slices.Clone(c.fixed)
	for _, file := range c.files {
		f, err := file.read()
		if err != nil {
			return err
		}
		added.Set(f.Name, f.Value)
	}
	if host := added.Get("Host"); host != "" {
		req.Host = host
	}
	for _, f := range req.Header {
		if added.Get(f.Name) == "" {
			added = append(added, f)
		}
	}
	req.Header = added
	return nil
}

// turnedAway returns the error for a status by which a server refuses the sidecar
// itself, or nil. Passed on, such a status would send the caller's client to log
// in, which could not help.
func turnedAway(status int) error {
	const credential = "give the sidecar a valid credential with --bearer-file or --header-file"
	const host = "put a host name that the server accepts in --upstream"
	var fix string
	switch status {
	case http.StatusUnauthorized:
		fix = credential
	case http.StatusForbidden:
		fix = credential + ", or " + host
	case http.StatusMisdirectedRequest:
		fix = host
	default:
		return nil
	}
	return &refusedError{status, fix}
}

// A refusedError is a server's refusal of its sidecar.
type refusedError struct {
	status int
	fix    string
}

func (e *refusedError) Error() string {
	return fmt.Sprintf("the server refused its sidecar with HTTP %d: its operator has to %s", e.status, e.fix)
}

// Unwrap has the ingress show the text to the caller.
func (e *refusedError) Unwrap() error { return wire.Refuse(wire.UpstreamUnavailable, "%s", e.Error()) }

// withoutErrorPage keeps an error's body only if it is JSON-RPC. A web
// framework's page may quote the request, with its secrets.
func withoutErrorPage(resp *hop.Response) *hop.Response {
	body, _ := hop.ReadAll(resp, maxErrorBody) // one that breaks off goes too
	if m, ok := jsonrpc.Scan(body); !ok || !m.IsResponse {
		body = []byte(http.StatusText(resp.Status) + "\n")
		resp.Header.Set("Content-Type", "text/plain; charset=utf-8")
	}
	kept := hop.Reply(resp.Status, "", body)
	kept.Header = resp.Header
	return kept
}
