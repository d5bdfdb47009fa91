package upstream

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"irca/internal/hop"
	"irca/sidecar/mcp"
)

// ErrNoSocketTable means that the system does not say where its sockets listen.
var ErrNoSocketTable = errors.New("this system has no /proc/net/tcp, which says where the server listens")

// An Exposure is a way to reach a server from another host without its sidecar.
type Exposure struct{ Problem, Fix string }

// FindExposure looks at a server that is up, and returns nil if other hosts have
// no way around the sidecar. It contacts no address but the server's URL. proc is
// the system's /proc, and own is where the sidecar itself listens.
func FindExposure(ctx context.Context, config HTTPConfig, proc fs.FS, own string) (*Exposure, error) {
	u, dial, err := config.target()
	if err != nil || dial.Network == "unix" {
		return nil, err
	}
	found := &Exposure{
		Problem: fmt.Sprintf("the server is at %s, which is not a loopback address", u.Host),
		Fix:     "run it beside the sidecar on 127.0.0.1, or have it demand a credential that only the sidecar has (--bearer-file)",
	}
	if host, port, _ := net.SplitHostPort(dial.Address); isThisHost(host) {
		address, err := openListener(proc, port, own)
		if !address.IsValid() {
			return nil, err
		}
		found = &Exposure{
			Problem: fmt.Sprintf("the server's port is open to other hosts, at %s", address),
			Fix:     "have the server listen on 127.0.0.1 alone, or on a Unix socket",
		}
	}
	if len(config.Header)+len(config.HeaderFiles) > 0 || u.RawQuery != "" {
		if served, err := servesStrangers(ctx, config); !served {
			return nil, err
		}
	}
	found.Problem += ", so callers can reach it around the sidecar"
	return found, nil
}

func isThisHost(name string) bool {
	ip, err := netip.ParseAddr(name)
	return name == "localhost" || err == nil && (ip.Unmap().IsLoopback() || ip.IsUnspecified())
}

// servesStrangers reports whether the server lists its tools without the sidecar's headers and query.
func servesStrangers(ctx context.Context, config HTTPConfig) (bool, error) {
	config.URL, _, _ = strings.Cut(config.URL, "?")
	config.HeaderFiles = nil
	config.Header = slices.DeleteFunc(slices.Clone(config.Header), func(f hop.Field) bool { return !f.Is("Host") }) // which is no secret
	server, err := NewHTTP(config)
	if err != nil {
		return false, err
	}
	defer server.Close()
	if agent, ok := server.(*Agent); ok {
		_, err = agent.Probe(ctx)
	} else {
		_, _, err = Probe(ctx, server)
	}
	if errors.Is(err, mcp.ErrRejected) || errors.Is(err, errNotSSE) || errors.As(err, new(*refusedError)) || errors.As(err, new(*redirect)) {
		return false, nil
	}
	return err == nil, err
}

// openListener returns an address other than loopback and own at which port is listened on, if there is one.
func openListener(proc fs.FS, port, own string) (netip.AddrPort, error) {
	tcp4, err := fs.ReadFile(proc, "net/tcp")
	if err != nil {
		return netip.AddrPort{}, ErrNoSocketTable
	}
	tcp6, _ := fs.ReadFile(proc, "net/tcp6") // absent without IPv6
	for line := range strings.Lines(string(tcp4) + string(tcp6)) {
		address, ok := parseListener(line)
		if ok && strconv.Itoa(int(address.Port())) == port && !address.Addr().IsLoopback() && address.String() != own {
			return address, nil
		}
	}
	return netip.AddrPort{}, nil
}

// parseListener reads a line of /proc/net/tcp or tcp6, which gives an address as
// 32-bit words in the machine's byte order.
func parseListener(line string) (netip.AddrPort, bool) {
	const listening = "0A"
	fields := strings.Fields(line)
	if len(fields) < 4 || fields[3] != listening {
		return netip.AddrPort{}, false
	}
	words, hexPort, _ := strings.Cut(fields[1], ":")
	raw, ipErr := hex.DecodeString(words)
	port, portErr := strconv.ParseUint(hexPort, 16, 16)
	for word := raw; len(word) >= 4; word = word[4:] {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	ip, ok := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(ip.Unmap(), uint16(port)), ok && ipErr == nil && portErr == nil
}
