//go:build interop

package interop

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"irca/identity"
	"irca/identity/platform"
	"irca/internal/meshtest"
	"irca/internal/postgres/pgtest"
)

const clusterPolicy = `trust_domain: bank.example
nodes:
  bank:
    channels: [finance]
    service_accounts: mesh/bank
    tools: {score: {effect: read}}
  agent:
    channels: [finance]
    service_accounts: mesh/agent
`

const haAgent = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: ha-agent}
spec:
  selector: {matchLabels: {app: ha-agent}}
  template:
    metadata: {labels: {app: ha-agent}}
    spec:
      serviceAccountName: agent
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - {name: agent, image: agent, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}
`

// Only its name is the Prometheus Operator's.
const serviceMonitorCRD = `
metadata: {name: servicemonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: ServiceMonitor, plural: servicemonitors}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

func TestKubernetes(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.must(t, http.MethodPost, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", serviceMonitorCRD)
	policyFile := writeFile(t, filepath.Join(t.TempDir(), "policy.yaml"), strings.Replace(clusterPolicy, "mesh/agent", "mesh/other", 1))
	values := []string{"--set", "image.repository=irca,image.tag=test,kubernetes.api=" + c.url + ",extraArgs={--svid-ttl=10s}", "--set-file", "policy=" + policyFile}
	c.mustHelm(t, "install", "irca", values...)

	gateway := c.newPod(t, "statefulsets/irca-gateway", "irca-gateway-0")
	gatewayProcess := gateway.start(t)
	gateway.passes(t, gateway.container.ReadinessProbe)
	gatewayProcess.WaitLog(meshtest.GatewayReady)
	operate := func(args ...string) string {
		return meshtest.MustRun(t, append(args, "--data", gateway.path("/data"))...)
	}
	pin, err := identity.ParsePin(operate("gateway-pin"))
	if err != nil {
		t.Fatal(err)
	}

	// The server is away until the sidecar has passed its startup probe, as in a pod.
	server := httptest.NewUnstartedServer(meshtest.NewServer(t, meshtest.Tool("score", "A credit score")))
	defer server.Close()
	manifest := "../inject/testdata/workloads.yaml"
	var injected string
	for _, flags := range [][]string{
		{"--workload", "bank", "--upstream", "http://" + server.Listener.Addr().String() + "/mcp"},
		{"--workload", "agent", "--egress"},
		{"--workload", "ledger", "--upstream", "http://127.0.0.1:8000/mcp", "--egress", "--open-port", "9090"},
		{"--workload", "probe", "--egress", "--node", "agent"},
		{"--workload", "import", "--egress"},
		{"--workload", "shell", "--egress", "--", "--log-level=debug"},
	} {
		injected = meshtest.MustRun(t, append([]string{"inject", manifest, "--image", "irca:test", "--gateway", "https://" + gateway.ports["8470"], "--gateway-pin", pin.String()}, flags...)...)
		manifest = writeFile(t, filepath.Join(t.TempDir(), "workloads.yaml"), injected)
	}
	c.must(t, http.MethodPost, pathOf("v1", "serviceaccounts"), "metadata: {name: agent}")
	c.create(t, injected)

	bank, agent := c.newPod(t, "deployments/bank", "bank-0"), c.newPod(t, "daemonsets/probe", "agent-0")
	bankProcess := bank.start(t)
	bank.passes(t, bank.container.StartupProbe)
	server.Start()
	bank.passes(t, bank.container.ReadinessProbe)
	refused := func(t *testing.T, p *pod, want string) {
		t.Helper()
		if process := p.start(t); process.Wait() != 1 || !strings.Contains(process.Log(), want) {
			t.Errorf("want %q, got %s", want, process.Log())
		}
	}
	const tokenFile = "/run/irca/token"

	// An account that is not mapped gets in once an upgrade has changed the ConfigMap.
	refused(t, agent, "does not let mesh/agent enrol as agent")
	writeFile(t, policyFile, clusterPolicy)
	c.mustHelm(t, "upgrade", "irca", append(values, "--set", "image.tag=next")...)
	gateway.project(t)
	gatewayProcess.WaitLog("policy loaded")
	egress := &meshtest.Sidecar{Process: agent.start(t), Address: agent.ports["8472"]}
	agent.passes(t, agent.container.StartupProbe)
	egress.Call("bank/score", "{}").MustBeOK(t)

	// The API server remembers a good token for 10 seconds, which the subtests use.
	c.must(t, http.MethodDelete, pathOf("v1", "pods", "bank-0"), "")

	t.Run("a token needs the mesh's audience and a pod", func(t *testing.T) {
		p := c.newPod(t, "daemonsets/probe", "agent-1")
		for token, want := range map[string]string{
			p.token(t, "", true): "audience",
			p.token(t, platform.Audience(identity.Pin{1}), true): "audience",
			p.token(t, platform.Audience(pin), false):            "not bound to a pod",
			"no token": "rejected by Kubernetes",
		} {
			writeFile(t, p.path(tokenFile), token)
			refused(t, p, want)
		}
	})

	t.Run("a pod has one key, and a key can move to a new pod", func(t *testing.T) {
		p := c.newPod(t, "daemonsets/probe", "agent-2")
		own := p.token(t, platform.Audience(pin), true)
		writeFile(t, p.path(tokenFile), agent.token(t, platform.Audience(pin), true))
		refused(t, p, "this pod has enrolled with another key")

		for _, token := range []string{own, c.newPod(t, "daemonsets/probe", "agent-3").token(t, platform.Audience(pin), true)} {
			writeFile(t, p.path(tokenFile), token)
			process := p.start(t)
			process.WaitLog(meshtest.SidecarReady)
			process.Stop()
		}
	})

	t.Run("a revoked instance and a revoked node stay out", func(t *testing.T) {
		egress.WaitLog(meshtest.SidecarReady)
		operate("revoke", "instance", egress.Instance())
		egress.Kill()
		refused(t, agent, "revoked")
		if err := os.Remove(agent.path("/data/" + identity.KeyFile)); err != nil {
			t.Fatal(err)
		}
		refused(t, agent, "this pod has enrolled with another key")
		operate("revoke", "node", "agent")
		refused(t, c.newPod(t, "daemonsets/probe", "agent-4"), "revoked")
	})

	t.Run("the gateway may review tokens and nothing else", func(t *testing.T) {
		for ask, want := range map[string]string{
			"verb: create, group: authentication.k8s.io, resource: tokenreviews": "true",
			"verb: get, resource: secrets, namespace: mesh":                      "false",
			"verb: list, resource: pods":                                         "false",
		} {
			review := c.must(t, http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews", fmt.Sprintf(`spec: {user: "system:serviceaccount:mesh:irca-gateway", resourceAttributes: {%s}}`, ask))
			if got := string(review.Get("status").Get("allowed").Raw()); got != want {
				t.Errorf("%s: %s", ask, got)
			}
		}
	})

	t.Run("the HA values give one mesh, and wrong values are refused", func(t *testing.T) {
		c.mustHelm(t, "install", "ha", append(values, "-f", "../../charts/irca/values-ha.yaml", "--set", "serviceMonitor.enabled=true,serviceMonitor.labels.release=prometheus,nodeSelector.pool=mesh,metricsTokenSecret=scrape")...)
		c.must(t, http.MethodPost, pathOf("v1", "secrets"), "metadata: {name: scrape}\nstringData: {token: "+rand.Text()+rand.Text()+"}")
		c.must(t, http.MethodPost, pathOf("v1", "secrets"), fmt.Sprintf("metadata: {name: irca-database}\nstringData: {url: %q, key: %q}",
			pgtest.Start(t).NewDatabase(t), base64.StdEncoding.EncodeToString([]byte(rand.Text() + rand.Text())[:32])))
		first, second := c.newPod(t, "statefulsets/ha-gateway", "ha-gateway-0"), c.newPod(t, "statefulsets/ha-gateway", "ha-gateway-1")
		for _, process := range []*meshtest.Process{first.start(t), second.start(t)} {
			process.WaitLog(meshtest.GatewayReady)
		}
		// The pin of one gateway enrols a pod at the other.
		c.create(t, meshtest.MustRun(t, "inject", writeFile(t, filepath.Join(t.TempDir(), "agent.yaml"), haAgent), "--egress", "--node", "agent", "--image", "irca:test",
			"--gateway", "https://"+second.ports["8470"], "--gateway-pin", meshtest.MustRun(t, "gateway-pin", "--data", first.path("/data"))))
		c.newPod(t, "deployments/ha-agent", "ha-agent-0").start(t).WaitLog(meshtest.SidecarReady)

		monitor := c.must(t, http.MethodGet, pathOf("monitoring.coreos.com/v1", "servicemonitors", "ha-gateway"), "")
		if spec := string(monitor.Get("spec").Raw()); !strings.Contains(spec, `"credentials":{"key":"token","name":"scrape"}`) {
			t.Errorf("the ServiceMonitor sends no token: %s", spec)
		}
		for value, want := range map[string]string{"replicas=2": "database.secret", "image.repository=": "repository", "replica=2": "replica", "policyConfigMap=own": "in one way"} {
			if out, err := c.helm(t, "template", "wrong", append(values, "--set", value)...); err == nil || !strings.Contains(out, want) {
				t.Errorf("%s: %v\n%s", value, err, out)
			}
		}
		if status, answer := c.send(t, http.MethodPost, pathOf("v1", "pods"), "metadata: {name: root}\nspec: {containers: [{name: a, image: a}]}"); status != http.StatusForbidden {
			t.Errorf("the namespace does not enforce Pod Security: %s", answer)
		}
	})

	t.Run("a release on SQLite takes a database only after the documented move", func(t *testing.T) {
		c.mustHelm(t, "install", "lone", values...)
		lone := c.newPod(t, "statefulsets/lone-gateway", "lone-gateway-0")
		process := lone.start(t)
		process.WaitLog(meshtest.GatewayReady)
		before := meshtest.MustRun(t, "gateway-pin", "--data", lone.path("/data"))
		process.Stop()
		ha := []string{"--reuse-values", "-f", "../../charts/irca/values-ha.yaml", "--set", "database.secret=lone"}
		if out, err := c.helm(t, "upgrade", "lone", ha...); err == nil || !strings.Contains(out, "irca move") {
			t.Fatalf("%v\n%s", err, out)
		}

		c.must(t, http.MethodPost, pathOf("v1", "secrets"), fmt.Sprintf("metadata: {name: lone}\nstringData: {url: %q, key: %q}",
			pgtest.Start(t).NewDatabase(t), strings.Repeat("A", 43)+"="))
		c.must(t, http.MethodPut, pathOf("apps/v1", "statefulsets", "lone-gateway", "scale"), "{apiVersion: autoscaling/v1, kind: Scale, metadata: {name: lone-gateway}, spec: {replicas: 0}}")
		manual, err := os.ReadFile("../../docs/kubernetes.md")
		if err != nil {
			t.Fatal(err)
		}
		_, manifest, _ := strings.Cut(string(manual), "# move.yaml\n")
		manifest, _, _ = strings.Cut(manifest, "```")
		c.create(t, strings.ReplaceAll(manifest, "irca-database", "lone"))
		mover := &pod{cluster: c, dir: lone.dir}
		c.get(t, pathOf("v1", "pods", "irca-move"), mover)
		mover.container = mover.Spec.Containers[0]
		if process := mover.start(t); process.Wait() != 0 {
			t.Fatal(process.Log())
		}

		c.mustHelm(t, "upgrade", "lone", append(ha, "--set", "database.moved=true", "--force-conflicts")...)
		c.mustHelm(t, "upgrade", "lone", append(ha, "--set", "database.moved=false")...)
		added := c.newPod(t, "statefulsets/lone-gateway", "lone-gateway-1")
		added.start(t).WaitLog(meshtest.GatewayReady)
		if after := meshtest.MustRun(t, "gateway-pin", "--data", added.path("/data")); after != before {
			t.Errorf("the mesh was %s, and is %s", before, after)
		}
	})

	t.Run("a deleted pod cannot renew", func(t *testing.T) {
		meshtest.Eventually(t, "a renewal is refused", func() bool {
			time.Sleep(100 * time.Millisecond) // spares the CPU
			return strings.Contains(bankProcess.Log(), "rejected by Kubernetes")
		})
		bankProcess.Kill()
		refused(t, bank, "rejected by Kubernetes")
	})
}
