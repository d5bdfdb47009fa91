//go:build interop

package interop

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"irca/internal/meshtest"
)

// A pod is a real Pod object, whose irca container runs as a process here. It gets
// the container's own arguments and Secrets, with loopback ports and temporary directories put in.
type pod struct {
	Metadata struct{ Name, UID string }
	Spec     struct {
		ServiceAccountName         string
		Containers, InitContainers []podContainer
		Volumes                    []podVolume
	}

	cluster   *cluster
	dir       string
	container podContainer
	ports     map[string]string // loopback addresses, by the port in the spec
}

type podContainer struct {
	Name string
	Args []string
	Env  []struct {
		Name      string
		ValueFrom struct{ SecretKeyRef struct{ Name, Key string } }
	}
	VolumeMounts                 []struct{ Name, MountPath string }
	StartupProbe, ReadinessProbe struct{ HTTPGet struct{ Path string } }
}

type podVolume struct {
	Name      string
	ConfigMap struct{ Name string }
	Secret    struct{ SecretName string }
	Projected struct {
		Sources []struct {
			ConfigMap           struct{ Name string }
			ServiceAccountToken struct{ Path, Audience string }
		}
	}
}

// newPod creates a pod from the template of an apps/v1 workload, as its controller would.
func (c *cluster) newPod(t *testing.T, workload, name string) *pod {
	t.Helper()
	var owner struct {
		Spec struct{ Template map[string]any }
	}
	c.get(t, pathOf("apps/v1", workload), &owner)
	template := owner.Spec.Template
	template["metadata"].(map[string]any)["name"] = name
	if spec := template["spec"].(map[string]any); strings.HasPrefix(workload, "statefulsets/") {
		spec["volumes"] = append(spec["volumes"].([]any), map[string]any{"name": "data", "persistentVolumeClaim": map[string]any{"claimName": "data-" + name}})
	}
	body, _ := json.Marshal(template) // it came from JSON
	c.must(t, http.MethodPost, pathOf("v1", "pods"), string(body))

	p := &pod{cluster: c, dir: t.TempDir(), ports: map[string]string{}}
	c.get(t, pathOf("v1", "pods", name), p)
	containers := slices.Concat(p.Spec.InitContainers, p.Spec.Containers)
	p.container = containers[slices.IndexFunc(containers, func(c podContainer) bool { return len(c.Args) > 0 })]
	for _, port := range []string{"8470", "8471", "8472", "8473"} {
		p.ports[port] = meshtest.FreeAddress(t)
	}
	p.project(t)
	return p
}

// token asks for a token as the kubelet does. An empty audience is the API server's.
func (p *pod) token(t *testing.T, audience string, bound bool) string {
	spec := map[string]any{}
	if audience != "" {
		spec["audiences"] = []string{audience}
	}
	if bound {
		spec["boundObjectRef"] = map[string]string{"apiVersion": "v1", "kind": "Pod", "name": p.Metadata.Name, "uid": p.Metadata.UID}
	}
	body, _ := json.Marshal(map[string]any{"spec": spec})
	return p.cluster.must(t, http.MethodPost, pathOf("v1", "serviceaccounts", p.Spec.ServiceAccountName, "token"), string(body)).Get("status").Get("token").Text()
}

// project fills or refreshes the volumes. Like the kubelet, it writes a new directory and swaps a symlink to it.
func (p *pod) project(t *testing.T) {
	for _, volume := range p.Spec.Volumes {
		files := map[string]string{}
		add := func(configMap string) {
			if object := new(struct{ Data map[string]string }); configMap != "" {
				p.cluster.get(t, pathOf("v1", "configmaps", configMap), object)
				maps.Copy(files, object.Data)
			}
		}
		add(volume.ConfigMap.Name)
		if secret := new(struct{ Data map[string][]byte }); volume.Secret.SecretName != "" {
			p.cluster.get(t, pathOf("v1", "secrets", volume.Secret.SecretName), secret)
			for name, text := range secret.Data {
				files[name] = string(text)
			}
		}
		for _, source := range volume.Projected.Sources {
			if add(source.ConfigMap.Name); source.ServiceAccountToken.Path != "" {
				files[source.ServiceAccountToken.Path] = p.token(t, source.ServiceAccountToken.Audience, true)
			}
		}
		dir, version := filepath.Join(p.dir, volume.Name), t.TempDir()
		err := os.MkdirAll(dir, 0o700)
		for name, text := range files {
			writeFile(t, filepath.Join(version, name), text)
			_ = os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)) // it stays through a refresh
		}
		if err = errors.Join(err, os.Symlink(version, filepath.Join(dir, "..new")), os.Rename(filepath.Join(dir, "..new"), filepath.Join(dir, "..data"))); err != nil {
			t.Fatal(err)
		}
	}
}

// path returns where a path in the container is here.
func (p *pod) path(inside string) string {
	for _, mount := range p.container.VolumeMounts {
		if rest, ok := strings.CutPrefix(inside, mount.MountPath); ok {
			return filepath.Join(p.dir, mount.Name, rest)
		}
	}
	return inside
}

func (p *pod) start(t *testing.T) *meshtest.Process {
	args := []string{"env"}
	for _, variable := range p.container.Env {
		if ref, secret := variable.ValueFrom.SecretKeyRef, new(struct{ Data map[string][]byte }); ref.Name != "" {
			p.cluster.get(t, pathOf("v1", "secrets", ref.Name), secret)
			args = append(args, variable.Name+"="+string(secret.Data[ref.Key]))
		}
	}
	args = append(args, meshtest.Binary())
	for _, arg := range p.container.Args {
		switch flag, value, _ := strings.Cut(arg, "="); {
		case flag == "--listen" || flag == "--admin-listen" || flag == "--egress":
			arg = flag + "=" + p.ports[value[strings.LastIndex(value, ":")+1:]]
		case strings.HasPrefix(value, "/"):
			if arg = flag + "=" + p.path(value); p.path(value) == value {
				t.Fatalf("%s is on no volume", arg)
			}
		}
		args = append(args, arg)
	}
	return meshtest.Spawn(t, args...)
}

func (p *pod) passes(t *testing.T, probe struct{ HTTPGet struct{ Path string } }) {
	t.Helper()
	meshtest.Eventually(t, fmt.Sprintf("%s passes %s", p.Metadata.Name, probe.HTTPGet.Path), func() bool {
		resp, err := http.Get("http://" + p.ports["8473"] + probe.HTTPGet.Path)
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	})
}
