// Package envoy holds the configuration of an Envoy in front of a node's server:
// the bootstrap and filters that irca prints, and the resources that the gateway serves.
package envoy

import (
	"embed"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v3"

	"irca/internal/hop"
)

// What the files of this package and the sidecar agree on.
const (
	SVIDSecret  = "irca-svid"
	NodesSecret = "irca-nodes"

	CertificateAttribute = "connection.peer_certificate"
	VerifiedAttribute    = "connection.peer_certificate_valid"
	ChainAttribute       = "filter_state['irca.chain']"
	DetailsAttribute     = "response.code_details"
)

//go:embed *.yaml
var files embed.FS

type object = map[string]any

// load reads one of the files, with each $name replaced by its value.
func load[T any](file string, values object) (document T) {
	text, err := files.ReadFile(file + ".yaml")
	if err == nil {
		err = yaml.Unmarshal([]byte(os.Expand(string(text), func(name string) string { return string(encode(values[name])) })), &document)
	}
	if err != nil {
		panic(err) // the files are part of the program, and any value goes in as JSON
	}
	return document
}

// encode is for what load and addressOf return.
func encode(value any) []byte {
	text, _ := json.Marshal(value, json.Deterministic(true))
	return text
}

// addressOf turns HOST:PORT or unix:PATH into Envoy's form.
func addressOf(text string) (object, error) {
	network, address, err := hop.ParseAddress(text)
	switch {
	case err != nil:
		return nil, err
	case strings.ContainsFunc(address, func(r rune) bool { return r == '\uFFFD' || !strconv.IsPrint(r) }):
		return nil, fmt.Errorf("address %q has a character that cannot be printed", text)
	case network == "unix":
		return object{"pipe": object{"path": address}}, nil
	}
	host, service, _ := net.SplitHostPort(address)
	port, err := strconv.ParseUint(service, 10, 16)
	if err != nil || port == 0 {
		return nil, fmt.Errorf("address %q needs a port from 1 to 65535", text)
	}
	return object{"socket_address": object{"address": host, "port_value": port}}, nil
}

// Absolute returns an address that means the same to Envoy, whatever its working directory.
func Absolute(text string) (string, error) {
	network, address, err := hop.ParseAddress(text)
	if err != nil || network != "unix" {
		return text, err
	}
	address, err = filepath.Abs(address)
	return "unix:" + address, err
}

// CheckLocal refuses an address for ext_proc that another host could reach, since whoever connects says who is calling.
func CheckLocal(text string) error {
	network, address, err := hop.ParseAddress(text)
	if err != nil || network == "unix" {
		return err
	}
	if at, err := netip.ParseAddrPort(address); err != nil || !at.Addr().IsLoopback() || at.Port() == 0 {
		return errors.New("whoever connects to it is believed about who is calling, so it must be unix:PATH, or a loopback address such as 127.0.0.1:8475")
	}
	return nil
}

func sidecarCluster(extProc string) (object, error) {
	if err := CheckLocal(extProc); err != nil {
		return nil, err
	}
	extProc, err := Absolute(extProc)
	if err != nil {
		return nil, err
	}
	address, err := addressOf(extProc)
	return load[object]("sidecar", object{"address": address}), err
}

// Bootstrap returns the file that starts an Envoy beside the sidecar at extProc.
func Bootstrap(extProc string) (any, error) {
	sidecar, err := sidecarCluster(extProc)
	if err == nil && !strings.HasPrefix(extProc, "unix:") {
		err = errors.New("the sidecar hands out its private key only on a Unix socket: write unix:PATH")
	}
	return load[object]("bootstrap", object{"sidecar": sidecar, "service": load[object]("service", nil)}), err
}

// Filters returns what an Envoy with another control plane needs to consult the sidecar at extProc.
func Filters(extProc string) (any, error) {
	sidecar, err := sidecarCluster(extProc)
	return object{"http_filters": load[[]any]("filters", nil), "clusters": []any{sidecar}}, err
}
