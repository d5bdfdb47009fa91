package inject

import (
	"os"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  containers:\n  - name: app\n"

func server(workload string) Options {
	return Options{Workload: workload, Image: "irca:1", Gateway: "https://gateway:8470", Upstream: "http://127.0.0.1:8000/mcp"}
}

func sample(t testing.TB) string {
	text, err := os.ReadFile("testdata/workloads.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func mustInject(t *testing.T, manifest string, o Options) string {
	t.Helper()
	result, err := Inject(manifest, o)
	if err != nil {
		t.Fatal(err)
	}
	return result.Manifest
}

// find returns what a document of a manifest has at a path.
func find(t *testing.T, manifest, name string, path ...string) *yaml.Node {
	t.Helper()
	documents, err := split(manifest)
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range documents {
		if tree := new(yaml.Node); d.String() == name && yaml.Unmarshal([]byte(d.text), tree) == nil {
			n := tree.Content[0]
			for _, key := range path {
				n = get(n, key)
			}
			return n
		}
	}
	return nil
}

func TestEachKindGetsOneSidecarAndKeepsItsComments(t *testing.T) {
	manifest, names := sample(t), []string{"bank", "cronjob/agent", "ledger", "probe", "import", "shell"}
	for i, name := range names {
		manifest = mustInject(t, manifest, server(name))
		if sidecars, policies := strings.Count(manifest, "restartPolicy: Always"), strings.Count(manifest, "kind: NetworkPolicy"); sidecars != i+1 || policies != i+1 {
			t.Fatalf("after %s: %d sidecars and %d policies", name, sidecars, policies)
		}
	}
	for _, name := range names {
		if again := mustInject(t, manifest, server(name)); again != manifest {
			t.Errorf("a second run for %s gave\n%s", name, again)
		}
	}
	for _, kept := range []string{"# The bank's server", "    name: bank   # spaced as", "replicas: 2 # one for each zone", "# The server listens", "--- # the agent"} {
		if !strings.Contains(manifest, kept) {
			t.Errorf("lost %q", kept)
		}
	}
	if selector := find(t, manifest, "Deployment/bank", "spec", "selector", "matchLabels"); len(selector.Content) != 2 {
		t.Error("the selector, which cannot change, got the label too")
	}
	if find(t, manifest, "Deployment/bank", "spec", "template", "metadata", "labels", label).Value != find(t, manifest, "NetworkPolicy/bank-irca", "spec", "podSelector", "matchLabels", label).Value {
		t.Error("the NetworkPolicy does not select the pods")
	}
	if named(find(t, manifest, "StatefulSet/ledger", "spec", "template", "spec", "volumes"), dataVolume) != nil {
		t.Error("a StatefulSet that claims the data volume got an emptyDir too")
	}
	if strings.Contains(manifest, "\n{") {
		t.Error("kubectl would read a document as JSON")
	}
}

func TestLineEndsDoNotMatter(t *testing.T) {
	want := mustInject(t, sample(t), server("bank"))
	for _, end := range []string{"\r\n", "\r"} {
		if got := mustInject(t, strings.ReplaceAll(sample(t), "\n", end), server("bank")); got != want {
			t.Errorf("%q gave\n%s", end, got)
		}
	}
}

func TestASecondRunUpdatesTheSidecar(t *testing.T) {
	startup := func(manifest string) string {
		return get(get(get(named(find(t, manifest, "Pod/p", "spec", "initContainers"), containerName), "startupProbe"), "httpGet"), "path").Value
	}
	first := strings.Replace(mustInject(t, pod, server("")), "cpu: 50m", "cpu: 700m", 1)
	if startup(first) != "/healthz" {
		t.Error("an ingress would wait for a server that waits for it")
	}
	o := server("")
	o.OpenPorts = []int{9090}
	if !strings.Contains(mustInject(t, first, o), "port: 9090") {
		t.Error("the NetworkPolicy stayed as it was")
	}
	second := mustInject(t, first, Options{Image: "irca:2", Egress: true, Flags: []string{"--channels=$(A)\n\"b"}})
	if startup(second) != "/readyz" || strings.Contains(second, "irca:1") || strings.Contains(second, "NetworkPolicy") ||
		!strings.Contains(second, "cpu: 700m") || !strings.Contains(second, `"--channels=$$(A)\n\"b"`) {
		t.Errorf("got\n%s", second)
	}
}

func TestWhatCannotBeInjected(t *testing.T) {
	for want, manifest := range map[string]string{
		"choose one workload":       sample(t),
		"found no Pod":              "kind: List\nitems: []",
		"from line 8":               pod + "---\n\t{",
		"line of its own":           pod + "--- {kind: Service}",
		"hostNetwork":               pod + "  hostNetwork: true",
		"shareProcessNamespace":     pod + "  shareProcessNamespace: true",
		"for the sidecar alone":     pod + "    volumeMounts: [{name: irca-token}]",
		"port 8472":                 pod + "    ports: [{containerPort: 8472}]",
		"is called irca already":    pod + "  initContainers: [{name: irca}]",
		"volumes does not have the": pod + "  volumes: {a: b}",
		"has no containers":         "apiVersion: v1\nkind: Pod\nmetadata: {name: p}",
		"metadata.name":             strings.Replace(pod, "name: p", "generateName: p", 1),
		"contains itself":           pod + "  loop: &a [*a]",
	} {
		if _, err := Inject(manifest, server("")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func FuzzInject(f *testing.F) {
	f.Add(pod)
	for text := range strings.SplitSeq(sample(f), "\n---") {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, manifest string) {
		if first, err := Inject(manifest, server("")); err == nil {
			if second := mustInject(t, first.Manifest, server("")); second != first.Manifest {
				t.Errorf("first\n%s\nthen\n%s", first.Manifest, second)
			}
		}
	})
}
