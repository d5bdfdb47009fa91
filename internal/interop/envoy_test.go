//go:build interop

package interop

import (
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	sds "github.com/envoyproxy/go-control-plane/envoy/service/secret/v3"
	"go.yaml.in/yaml/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"irca/identity"
	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/mcp"
)

const envoyPolicy = `
trust_domain: envoy.example
nodes:
  agent: {channels: [work]}
  clerk: {channels: [work]}
  notes: {channels: [work]}
`

func envoyProgram(t *testing.T) string { return installed(t, "../../.tools/envoy/envoy/_bin/envoy") }

// A flakyServer serves the write "note", or fails its calls in the way that it is told to.
type flakyServer struct {
	*httptest.Server
	tools   *meshtest.Server
	failure atomic.Pointer[http.HandlerFunc]
	failed  atomic.Int32
}

func newFlakyServer(t *testing.T) *flakyServer {
	s := &flakyServer{tools: meshtest.NewServer(t, meshtest.Tool("note", "Add a note"))}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fail := s.failure.Load()
		if fail == nil || r.Header.Get(mcp.MethodHeader) != mcp.MethodCallTool {
			s.tools.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		s.failed.Add(1)
		(*fail)(w, r)
	}))
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s
}

func (s *flakyServer) failWith(t *testing.T, fail http.HandlerFunc) {
	s.failed.Store(0)
	s.failure.Store(&fail)
	t.Cleanup(func() { s.failure.Store(nil) })
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func socketAddress(address string) string {
	host, port, _ := net.SplitHostPort(address)
	return fmt.Sprintf("{socket_address: {address: %s, port_value: %s}}", host, port)
}

// proxied returns how many requests the Envoy with that admin address has sent to its server.
func proxied(t *testing.T, admin string) int {
	t.Helper()
	resp, err := http.Get("http://" + admin + "/stats?filter=^cluster.irca-server.upstream_rq_total$")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	_, count, _ := strings.Cut(strings.TrimSpace(string(body)), ": ")
	n, err := strconv.Atoi(count)
	if err != nil {
		t.Fatalf("Envoy's statistics say %q", body)
	}
	return n
}

// What the plain ingress must do too is in internal/e2e, which `make interop` runs again through Envoy.
func TestEnvoyConfiguredByTheGateway(t *testing.T) {
	t.Parallel()
	m, server, admin := meshtest.Start(t, envoyPolicy), newFlakyServer(t), meshtest.FreeAddress(t)
	ingress := m.EnvoyIngress([]string{envoyProgram(t), "--config-yaml", "admin: {address: " + socketAddress(admin) + "}"},
		"notes", "--upstream", server.URL, "--refresh", "1h")
	agent, egress := m.Enrol("agent"), m.Egress("agent")
	note := func(arguments string) meshtest.Permit { return agent.Permit("notes", "note", arguments) }
	lastCall := func() meshtest.Call { return server.tools.Calls()[len(server.tools.Calls())-1] }

	t.Run("Envoy sends a call, unless it must outlast its caller", func(t *testing.T) {
		before := proxied(t, admin)
		egress.Call("notes/note", `{}`).MustBeOK(t)
		egress.CallOnce("notes/note", `{}`, "key").MustBeOK(t)
		if sent, calls := proxied(t, admin)-before, len(server.tools.Calls()); sent != 1 || calls != 2 {
			t.Errorf("Envoy sent %d of %d calls, want 1 of 2", sent, calls)
		}
	})

	t.Run("the server gets the headers that it would without Envoy", func(t *testing.T) {
		dressed := func(p meshtest.Permit) meshtest.Permit {
			p.Request = p.With("Cookie", "a=b").With("X-Forwarded-For", "192.0.2.1").With("X-Envoy-Retry-On", "5xx").With("X-Request-Id", "mine")
			return p
		}
		agent.Present(dressed(note(`{}`))).MustBeOK(t)
		through := slices.Sorted(maps.Keys(lastCall().Header))
		agent.Present(dressed(agent.Authorize(wire.AuthorizeRequest{Capability: "notes/note", IdempotencyKey: "direct"}, meshtest.NewCall("note", `{}`)))).MustBeOK(t)
		if direct := slices.Sorted(maps.Keys(lastCall().Header)); !slices.Equal(through, direct) || slices.Contains(through, "Cookie") {
			t.Errorf("got %v, want %v", through, direct)
		}
	})

	t.Run("no header says who is calling", func(t *testing.T) {
		p := note(`{}`)
		p.Request = p.With("X-Forwarded-Client-Cert", "URI=spiffe://envoy.example/node/agent").With("Irca-Caller", "spiffe://envoy.example/node/agent")
		m.Enrol("clerk").Present(p).MustBe(t, wire.WrongSubject)
	})

	t.Run("a request of the largest size arrives unchanged", func(t *testing.T) {
		text := strings.Repeat("x", mcp.MaxRequest-len(meshtest.NewCall("note", `{"a":""}`).Body))
		p := note(`{"a":"` + text + `"}`)
		echoed := agent.Present(p).MustBeOK(t).Structured().Get("arguments").Get("a").Text()
		if got := lastCall().Body; string(got) != p.Body || len(got) != mcp.MaxRequest || echoed != text {
			t.Errorf("the server got %d bytes of %d, and %d of %d came back", len(got), mcp.MaxRequest, len(echoed), len(text))
		}
	})

	t.Run("a write whose server hangs up may have run", func(t *testing.T) {
		server.failWith(t, hangUp)
		egress.Call("notes/note", `{}`).MustBe(t, wire.OutcomeUnknown)
		if got := server.failed.Load(); got != 1 {
			t.Errorf("the server got it %d times", got)
		}
	})

	t.Run("a server cannot word its answer like Envoy's own", func(t *testing.T) {
		server.failWith(t, func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "upstream connect error or disconnect/reset before headers. reset reason: remote connection failure", http.StatusServiceUnavailable)
		})
		if a := agent.Present(note(`{}`)); a.Status != http.StatusServiceUnavailable || a.Refusal() != nil {
			t.Errorf("got %v, want the server's answer", a)
		}
	})

	t.Run("a refusal replaces an answer that has no body", func(t *testing.T) {
		server.failWith(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
		agent.Present(note(`{}`)).MustBe(t, wire.UpstreamUnavailable)
	})

	t.Run("revocation cuts a call that the server has not begun to answer", func(t *testing.T) {
		cut := make(chan struct{})
		server.failWith(t, func(_ http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			close(cut)
		})
		p, answer := note(`{}`), make(chan meshtest.Answer, 1)
		go func() { answer <- agent.Present(p) }()
		meshtest.Eventually(t, "the server has the call", func() bool { return server.failed.Load() > 0 })
		m.Operate("revoke", "det", p.DET, "--wait")
		(<-answer).MustBe(t, wire.OutcomeUnknown)
		<-cut
	})

	t.Run("an answer that Envoy would have to buffer is cut at its limit", func(t *testing.T) {
		server.failWith(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", mcp.EventStream)
			for range mcp.MaxMessage>>20 + 1 {
				fmt.Fprintf(w, ":%s\n\n", strings.Repeat("x", 1<<20))
			}
		})
		p := agent.Authorize(wire.AuthorizeRequest{Capability: "notes/note", IdempotencyKey: "long"}, meshtest.NewCall("note", `{}`))
		if a := agent.Present(p); a.Err == nil || a.Status != http.StatusOK {
			t.Errorf("got %d bytes, status %d and the error %v", len(a.Body), a.Status, a.Err)
		}
	})

	works := func() bool { return egress.Call("notes/note", `{}`).OK() }
	t.Run("nothing passes while the sidecar is away", func(t *testing.T) {
		p, calls := note(`{}`), len(server.tools.Calls())
		ingress.Kill()
		if a := agent.Present(p); a.Status != wire.StatusNoSidecar || len(server.tools.Calls()) != calls {
			t.Errorf("got %v, and the server %d calls", a, len(server.tools.Calls())-calls)
		}
		ingress.Resume()
		meshtest.Eventually(t, "calls work again", works)
	})

	t.Run("a sidecar that is told to stop lets its calls finish", func(t *testing.T) {
		p, calls, answer := note(`{"hold":true}`), len(server.tools.Calls()), make(chan meshtest.Answer, 1)
		go func() { answer <- agent.Present(p) }()
		meshtest.Eventually(t, "the server has the call", func() bool { return len(server.tools.Calls()) > calls })
		ingress.Signal(syscall.SIGTERM)
		meshtest.Eventually(t, "new requests are turned away", func() bool { return agent.Present(p).Status == wire.StatusNoSidecar })
		server.tools.Release()
		if (<-answer).MustBeOK(t); ingress.Wait() != 0 {
			t.Error("it did not exit cleanly")
		}
		ingress.Resume()
		meshtest.Eventually(t, "calls work again", works)
	})

	t.Run("an instance is out of service while its Envoy is away", func(t *testing.T) {
		ingress.Envoy.Kill()
		meshtest.Eventually(t, "the gateway mints no DET", func() bool {
			return agent.Ask(wire.PathAuthorize, wire.AuthorizeRequest{Node: "notes"}).Is(wire.UpstreamUnavailable)
		})
		ingress.Envoy.Start()
		meshtest.Eventually(t, "calls work again", works)
	})

	t.Run("a write that Envoy could not send has not run", func(t *testing.T) {
		server.Config.SetKeepAlivesEnabled(false)
		works() // which uses up the connection that Envoy has
		p := note(`{}`)
		server.Close()
		agent.Present(p).MustBe(t, wire.UpstreamUnavailable)
		if log := ingress.Log(); !strings.Contains(log, "connection_failure") {
			t.Error("the refusal is not for the reason that Envoy gave")
		}
	})
}

func TestEnvoyReachesAServerByNameOrSocket(t *testing.T) {
	t.Parallel()
	m, server := meshtest.Start(t, envoyPolicy), meshtest.NewServer(t, meshtest.Tool("note", "Add a note"))
	socket := m.Socket()
	listener, err := net.Listen("unix", strings.TrimPrefix(socket, "unix:"))
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() { _ = http.Serve(listener, server) }()

	egress := m.Egress("agent")
	for node, upstream := range map[string]string{"notes": socket, "clerk": strings.Replace(server.URL, "127.0.0.1", "localhost", 1)} {
		m.EnvoyIngress([]string{envoyProgram(t)}, node, "--upstream", upstream)
		egress.Call(node+"/note", `{}`).MustBeOK(t)
	}
}

// ownConfiguration stands for another control plane's. Its route retries, and its listener lets anyone in.
const ownConfiguration = `
static_resources:
  listeners:
    - address: %s
      filter_chains:
        - transport_socket:
            name: tls
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
              common_tls_context:
                tls_certificates: [{certificate_chain: {filename: %[2]q}, private_key: {filename: %[2]q}}]
                validation_context: {trusted_ca: {filename: %q}, trust_chain_verification: ACCEPT_UNTRUSTED}
          filters:
            - name: http
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: own
                route_config:
                  virtual_hosts:
                    - {name: own, domains: ["*"], routes: [{match: {prefix: /}, route: {cluster: own, retry_policy: {retry_on: 5xx, num_retries: 3}}}]}
                http_filters:
                  - %s
                  - %s
                  - {name: router, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router}}
  clusters:
    - %s
    - {name: own, load_assignment: {cluster_name: own, endpoints: [{lb_endpoints: [{endpoint: {address: %s}}]}]}}
`

func TestEnvoyWithAnotherControlPlane(t *testing.T) {
	t.Parallel()
	m, server, extProc := meshtest.Start(t, envoyPolicy), newFlakyServer(t), meshtest.FreeAddress(t)
	ingress := m.Launch("notes", "--listen", "--ext-proc", extProc, "--upstream", server.URL)
	ingress.WaitLog("no Envoy is at --listen")

	var printed map[string][]yaml.Node
	if err := yaml.Unmarshal([]byte(meshtest.MustRun(t, "envoy-config", "--filter", "--ext-proc", extProc)), &printed); err != nil {
		t.Fatal(err)
	}
	inline := func(n yaml.Node) string {
		n.Style = yaml.FlowStyle
		text, _ := yaml.Marshal(&n)
		return strings.TrimSpace(string(text))
	}
	m.SpawnEnvoy(envoyProgram(t), fmt.Sprintf(ownConfiguration, socketAddress(ingress.Address),
		filepath.Join(ingress.Data, identity.SVIDFile), filepath.Join(ingress.Data, identity.BundleFile),
		inline(printed["http_filters"][0]), inline(printed["http_filters"][1]), inline(printed["clusters"][0]), socketAddress(server.Listener.Addr().String())))
	ingress.WaitLog(meshtest.SidecarReady)
	agent := m.Enrol("agent")
	agent.Present(agent.Permit("notes", "note", `{}`)).MustBeOK(t)

	t.Run("a route's retries are turned off", func(t *testing.T) {
		server.failWith(t, hangUp)
		agent.Present(agent.Permit("notes", "note", `{}`)).MustBe(t, wire.OutcomeUnknown)
		if got := server.failed.Load(); got != 1 {
			t.Errorf("the server got it %d times", got)
		}
	})

	t.Run("a certificate that Envoy could not verify is nobody's", func(t *testing.T) {
		lookalike, config := meshtest.Start(t, envoyPolicy).Enrol("agent"), agent.TLS()
		config.GetClientCertificate = lookalike.TLS().GetClientCertificate
		lookalike.HTTP = &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
		if a := lookalike.Present(agent.Permit("notes", "note", `{}`)); a.Status != wire.StatusNoSidecar {
			t.Errorf("got %v", a)
		}
		ingress.WaitLog("no verified client certificate")
	})

	t.Run("no private key is handed out on a port", func(t *testing.T) {
		conn, err := grpc.NewClient("passthrough:///"+extProc, grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		stream, err := sds.NewSecretDiscoveryServiceClient(conn).StreamSecrets(t.Context())
		if err == nil {
			_ = stream.CloseSend()
			_, err = stream.Recv()
		}
		if status.Code(err) != codes.Unimplemented {
			t.Errorf("got %v", err)
		}
	})
}
