package bench

import (
	"crypto/tls"
	"flag"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"text/template"

	"irca/identity"
	"irca/internal/hop"
	"irca/internal/meshtest"
	"irca/sidecar/mcp"
)

var nginxProgram = flag.String("nginx", "/usr/sbin/nginx", "the nginx `program`")

// Rivals are the proxies that the ingress is compared with. Their certificates
// come from a gateway, so that TLS costs them what it costs the ingress.
type rivals struct {
	*meshtest.Mesh
	agent                  *meshtest.Client
	upstream, svid, bundle string
}

func newRivals(b *testing.B, upstream string) rivals {
	m := meshtest.Start(b, shopPolicy)
	dir := m.Enrol("shop").Dir
	return rivals{m, m.Enrol("agent"), upstream, filepath.Join(dir, identity.SVIDFile), filepath.Join(dir, identity.BundleFile)}
}

func (r rivals) bare(b *testing.B) front {
	p, address := startProgram(b, "bareproxy", "-upstream", r.upstream, "-svid", r.svid, "-bundle", r.bundle)
	return r.front(b, "bare Go proxy", p, address, orders("/mcp", scopedRead.tool, oneItem))
}

func (r rivals) nginx(b *testing.B) front {
	s := r.settings(b)
	p := meshtest.Spawn(b, *nginxProgram, "-p", s.Dir, "-c", s.write(b, "nginx.conf"))
	return r.front(b, "nginx", p, s.Listen.String(), orders("/mcp", scopedRead.tool, oneItem))
}

// front waits until a proxy listens.
func (r rivals) front(b *testing.B, name string, p *meshtest.Process, address string, prepare func(int) []call) front {
	awaitListener(b, p, address)
	return newFront(b, name, measured("proxy", p), address, r.agent, prepare)
}

func awaitListener(b *testing.B, p *meshtest.Process, address string) {
	meshtest.Eventually(b, p.Args[0]+" listens", func() bool {
		if p.Ended() {
			b.Fatalf("%s ended", p.Args[0])
		}
		conn, err := net.Dial("tcp", address)
		if err == nil {
			conn.Close()
		}
		return err == nil
	})
}

// Settings fill in a proxy's configuration in testdata.
type settings struct {
	Listen, Upstream  netip.AddrPort
	Dir, SVID, Bundle string

	PublicKey    string // of the JWTs' issuer
	CachesTokens bool
}

func (r rivals) settings(b *testing.B) settings {
	return settings{
		Listen: netip.MustParseAddrPort(meshtest.FreeAddress(b)), Upstream: netip.MustParseAddrPort(r.upstream),
		Dir: b.TempDir(), SVID: r.svid, Bundle: r.bundle,
	}
}

func (s settings) write(b *testing.B, name string) (path string) {
	text, err := template.ParseFiles(filepath.Join("testdata", name))
	must(b, err)
	file, err := os.Create(filepath.Join(s.Dir, name))
	must(b, err)
	must(b, text.Execute(file, s))
	must(b, file.Close())
	return file.Name()
}

// A front is a subject that is one proxy, reached over mutual TLS.
type front struct {
	subject
	address string
	tls     *tls.Config
}

// newFront shows that the proxy serves the agent, and no client without a certificate.
func newFront(b *testing.B, name string, p process, address string, agent *meshtest.Client, prepare func(int) []call) front {
	f := front{subject{name, []process{p}, connect(b, busy, address, agent.TLS()), prepare}, address, agent.TLS()}
	f.run(b, 1, prepare(1))

	anonymous := agent.TLS()
	anonymous.GetClientCertificate = nil
	if _, err := prepare(1)[0].time(b.Context(), connect(b, 1, address, anonymous)[0]); err == nil {
		b.Fatalf("%s serves a client that has no certificate", name)
	}
	return f
}

// mustRefuse fails unless a call is answered with the given status of failure.
func mustRefuse(b *testing.B, what string, conn hop.Handler, c call, status int) {
	resp, err := conn.Do(b.Context(), c.request)
	must(b, err)
	answer, err := hop.ReadAll(resp, mcp.MaxMessage)
	must(b, err)
	if resp.Status != status {
		b.Fatalf("%s: got HTTP %d %.300s, want %s", what, resp.Status, answer, http.StatusText(status))
	}
}
