//go:build interop

package interop

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"irca/internal/meshtest"
	"irca/internal/wire"
)

const (
	acmeDomain = "mesh.example.test"
	acmePolicy = "trust_domain: open.example\nnodes:\n  \"*\": {channels: [all]}\n"
)

// An authority is a pebble, and a DNS server that tells it that every name is on loopback.
type authority struct {
	*meshtest.Process
	flags  []string     // by which irca uses it
	client *http.Client // trusts it alone, and reaches the subject under any name
}

// startAuthority starts one that takes subject's port for 443, and whose certificates last for life.
func startAuthority(t *testing.T, subject string, life time.Duration) authority {
	program := func(name string) string {
		return installed(t, filepath.Join(cmp.Or(os.Getenv("IRCA_TEST_PEBBLE"), "../../.tools/pebble"), name))
	}
	dns, directory, management := meshtest.FreeAddress(t), meshtest.FreeAddress(t), meshtest.FreeAddress(t)
	meshtest.Spawn(t, program("pebble-challtestsrv"), "-dnsserver", dns, "-management", meshtest.FreeAddress(t), "-defaultIPv6=", "-doh=", "-http01=", "-https01=", "-tlsalpn01=")
	meshtest.Eventually(t, "the DNS server listens", func() bool {
		conn, err := net.Dial("tcp", dns)
		return err == nil && conn.Close() == nil
	})

	dir := t.TempDir()
	certFile, keyFile, configFile := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"), filepath.Join(dir, "pebble.json")
	own := x509.NewCertPool()
	own.AddCert(meshtest.WriteCertificate(t, certFile, keyFile))
	_, port, _ := net.SplitHostPort(subject)
	if err := os.WriteFile(configFile, fmt.Appendf(nil, `{"pebble":{"listenAddress":%q,"managementListenAddress":%q,"certificate":%q,"privateKey":%q,"tlsPort":%s,
		"keyAlgorithm":"ecdsa","profiles":{"default":{"validityPeriod":%.0f}}}}`, directory, management, certFile, keyFile, port, life.Seconds()), 0o600); err != nil {
		t.Fatal(err)
	}
	a := authority{
		Process: meshtest.Spawn(t, "env", "PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0", "PEBBLE_AUTHZREUSE=0", program("pebble"), "-strict", "-config", configFile, "-dnsserver", dns),
		flags:   []string{"--acme-directory", "https://" + directory + "/dir", "--acme-ca", certFile, "--acme-domain", acmeDomain, "--acme-email", "operator@example.test", "--acme-agree-terms"},
	}
	roots, pebble := x509.NewCertPool(), &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: own}}}
	meshtest.Eventually(t, "pebble serves its directory and its root", func() bool {
		listing, _ := fetchOverTLS(t, pebble, "https://"+directory+"/dir", "")
		root, _ := fetchOverTLS(t, pebble, "https://"+management+"/roots/0", "")
		return listing != "" && roots.AppendCertsFromPEM([]byte(root))
	})
	a.client = &http.Client{Timeout: meshtest.Patience, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, subject)
		},
	}}
	return a
}

// fetchOverTLS returns the body of a 200 and the serial number of the server's certificate, or nothing.
func fetchOverTLS(t *testing.T, client *http.Client, url, token string) (body, serial string) {
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := client.Do(req)
	if err != nil {
		return "", ""
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		return "", ""
	}
	return string(text), resp.TLS.PeerCertificates[0].SerialNumber.String()
}

func TestAnEgressGetsItsCertificateByACME(t *testing.T) {
	t.Parallel()
	address, issuer, server := meshtest.FreeAddress(t), meshtest.NewIssuer(t), meshtest.NewServer(t, meshtest.Tool("note", "Add a note"))
	pebble, m := startAuthority(t, address, 90*24*time.Hour), meshtest.Start(t, acmePolicy)
	m.Ingress("bank", "--upstream", server.URL)
	egress := m.Egress("portal", append(pebble.flags, "--egress", address, "--oauth-issuer", issuer.URL)...)
	const public = "https://" + acmeDomain
	call := meshtest.NewCall("note", "{}").With("Authorization", "Bearer "+issuer.Token("teller", public, nil))
	works := func() bool { return call.Send(t.Context(), pebble.client, public+"/mcp/bank").OK() }
	meshtest.Eventually(t, "a call passes under pebble's certificate", works)

	if keys, _ := filepath.Glob(filepath.Join(egress.Data, "acme/certificates/*", acmeDomain, "*.key")); len(keys) != 1 {
		t.Errorf("--data has the keys %q", keys)
	}
	pebble.Kill()
	egress.Stop()
	egress.Resume()
	meshtest.Eventually(t, "a restart needs no authority", works)
}

func TestTheDashboardGetsAndRenewsItsCertificateByACME(t *testing.T) {
	t.Parallel()
	address := meshtest.FreeAddress(t)
	pebble := startAuthority(t, address, 5*time.Minute) // which is due at the next look
	m := meshtest.Start(t, acmePolicy, append(pebble.flags, "--admin-listen", address)...)
	var link wire.Link
	if m.Post(wire.PathLink, wire.LinkRequest{TTLSeconds: 600}, &link); link.URL != "https://"+acmeDomain {
		t.Fatalf("the link is to %s", link.URL)
	}
	servedAfter := func(old string) (serial string) {
		meshtest.Eventually(t, "the dashboard has a new certificate", func() bool {
			var body string
			body, serial = fetchOverTLS(t, pebble.client, link.URL+"/topology", link.Token)
			return strings.HasPrefix(body, "{") && serial != old
		})
		return serial
	}
	first := servedAfter("")
	m.Gateway.Stop()
	m.StartGateway()
	servedAfter(first)
}
