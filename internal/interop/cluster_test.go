//go:build interop

package interop

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v3"

	"irca/internal/meshtest"
	"irca/internal/strictjson"
)

const clusterNamespace = "mesh"

// A cluster is a real kube-apiserver and etcd, with no controller, scheduler or kubelet.
// Its one namespace enforces the restricted Pod Security level.
type cluster struct {
	url, dir, admin string
	ca              []byte
	client          *http.Client
}

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		err = os.WriteFile(path, []byte(text), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func kubeTool(t *testing.T, name string) string { return installed(t, "../../.tools/k8s/bin/"+name) }

func startCluster(t *testing.T) *cluster {
	address, etcd, peer := meshtest.FreeAddress(t), "http://"+meshtest.FreeAddress(t), "http://"+meshtest.FreeAddress(t)
	c := &cluster{url: "https://" + address, dir: t.TempDir(), admin: rand.Text()}
	meshtest.Spawn(t, kubeTool(t, "etcd"), "--data-dir", filepath.Join(c.dir, "etcd"), "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer, "--unsafe-no-fsync")

	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // neither can fail
	der, _ := x509.MarshalECPrivateKey(key)
	keyFile := writeFile(t, filepath.Join(c.dir, "accounts.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})))
	host, port, _ := net.SplitHostPort(address)
	server := meshtest.Spawn(t, kubeTool(t, "kube-apiserver"), "--etcd-servers", etcd, "--cert-dir", c.dir,
		"--bind-address", host, "--advertise-address", host, "--secure-port", port, "--endpoint-reconciler-type", "none",
		"--service-cluster-ip-range", "10.0.0.0/24", "--authorization-mode", "RBAC",
		"--token-auth-file", writeFile(t, filepath.Join(c.dir, "tokens.csv"), c.admin+",admin,1,system:masters\n"),
		"--service-account-issuer", c.url, "--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile)
	server.WaitLog("Serving securely")

	caFile, roots := filepath.Join(c.dir, "apiserver.crt"), x509.NewCertPool()
	if c.ca, _ = os.ReadFile(caFile); !roots.AppendCertsFromPEM(c.ca) {
		t.Fatalf("no certificate in %s", caFile)
	}
	c.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	meshtest.Eventually(t, "the API server is ready", func() bool {
		time.Sleep(100 * time.Millisecond) // spares the CPU
		status, _ := c.send(t, http.MethodGet, "/readyz", "")
		return status == http.StatusOK
	})
	writeFile(t, filepath.Join(c.dir, "kubeconfig"), fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": [{"name": "test", "cluster": {"server": %q, "certificate-authority": %q}}], "users": [{"name": "test", "user": {"token": %q}}],
		"contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": %q}}]}`, c.url, caFile, c.admin, clusterNamespace))

	c.must(t, http.MethodPost, "/api/v1/namespaces", `metadata: {name: `+clusterNamespace+`,
  labels: {pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted}}`)
	// What the controller manager would add to the namespace.
	c.must(t, http.MethodPost, pathOf("v1", "serviceaccounts"), `metadata: {name: default}`)
	c.must(t, http.MethodPost, pathOf("v1", "configmaps"), fmt.Sprintf("metadata: {name: kube-root-ca.crt}\ndata: {ca.crt: %q}", c.ca))
	return c
}

// pathOf returns the path of a collection in the namespace, or of what is under it.
func pathOf(apiVersion string, rest ...string) string {
	root := "/apis/"
	if apiVersion == "v1" {
		root = "/api/"
	}
	return root + apiVersion + "/namespaces/" + clusterNamespace + "/" + strings.Join(rest, "/")
}

// send takes YAML, in which an unknown field is an error. So is a warning, which is all that Pod Security gives a workload.
func (c *cluster) send(t *testing.T, method, path, body string) (int, []byte) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, c.url+path+"?fieldValidation=Strict", strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header = http.Header{"Authorization": {"Bearer " + c.admin}, "Content-Type": {"application/yaml"}, "Accept": {"application/json"}}
	resp, err := c.client.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if warning := resp.Header.Get("Warning"); err != nil || warning != "" {
		t.Fatalf("%s %s: %v %s", method, path, err, warning)
	}
	return resp.StatusCode, answer
}

func (c *cluster) must(t *testing.T, method, path, body string) strictjson.Value {
	t.Helper()
	status, answer := c.send(t, method, path, body)
	parsed, err := strictjson.Parse(answer)
	if status/100 != 2 || err != nil {
		t.Fatalf("%s %s: %d %s", method, path, status, answer)
	}
	return parsed
}

// create creates each object of a manifest.
func (c *cluster) create(t *testing.T, manifest string) {
	t.Helper()
	for text := range strings.SplitSeq(manifest, "\n---") {
		var object struct {
			APIVersion string `yaml:"apiVersion"`
			Kind       string
		}
		if err := yaml.Unmarshal([]byte(text), &object); err != nil {
			t.Fatal(err)
		}
		c.must(t, http.MethodPost, pathOf(object.APIVersion, strings.Replace(strings.ToLower(object.Kind)+"s", "policys", "policies", 1)), text)
	}
}

// helm runs helm on the chart, with none of the user's settings.
func (c *cluster) helm(t *testing.T, verb, release string, flags ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), kubeTool(t, "helm"), append([]string{verb, release, "../../charts/irca"}, flags...)...)
	cmd.Env = []string{"HOME=" + c.dir, "KUBECONFIG=" + filepath.Join(c.dir, "kubeconfig")}
	out, err := cmd.CombinedOutput()
	return string(bytes.TrimSpace(out)), err
}

func (c *cluster) mustHelm(t *testing.T, verb, release string, flags ...string) {
	t.Helper()
	if out, err := c.helm(t, verb, release, flags...); err != nil || strings.Contains(out, "Warning") {
		t.Fatalf("helm %s: %v\n%s", verb, err, out)
	}
}

// get decodes the object at a path.
func (c *cluster) get(t *testing.T, path string, into any) {
	t.Helper()
	status, answer := c.send(t, http.MethodGet, path, "")
	if err := json.Unmarshal(answer, into, json.MatchCaseInsensitiveNames(true)); err != nil || status != http.StatusOK {
		t.Fatalf("%s: %v %s", path, err, answer)
	}
}
