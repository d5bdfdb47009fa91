// Package inject adds irca's sidecar to a workload in a Kubernetes manifest.
package inject

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"irca/identity"
	"irca/internal/wire"
)

// MaxManifest is far above the 1.5 MiB that Kubernetes stores of one object.
const MaxManifest = 32 << 20

const maxLabel = 63

// templatePaths lead from each kind of workload to the object with its pods' metadata and spec.
var templatePaths = map[[2]string][]string{
	{"v1", "Pod"}:              {},
	{"apps/v1", "Deployment"}:  {"spec", "template"},
	{"apps/v1", "StatefulSet"}: {"spec", "template"},
	{"apps/v1", "DaemonSet"}:   {"spec", "template"},
	{"batch/v1", "Job"}:        {"spec", "template"},
	{"batch/v1", "CronJob"}:    {"spec", "jobTemplate", "spec", "template"},
}

// Options describe the sidecar.
type Options struct {
	Workload string // NAME or KIND/NAME; needed if the manifest has several
	Node     string // the workload's name by default
	Image    string
	Gateway  string
	Pin      identity.Pin

	Upstream  string // the pod's server, for an ingress
	OpenPorts []int  // that the NetworkPolicy leaves open besides
	Egress    bool
	Flags     []string // further ones for irca sidecar
}

// A Result is a manifest with the sidecar in it.
type Result struct {
	Manifest string

	// What the policy has to connect. Namespace is empty if the manifest leaves it open.
	Node, Namespace, ServiceAccount string
}

// Inject adds the sidecar, or brings one that it added before up to date.
// Documents that need no change are kept as they are.
func Inject(manifest string, o Options) (Result, error) {
	documents, err := split(manifest)
	if err != nil {
		return Result{}, err
	}
	workload, err := choose(documents, o.Workload)
	if err != nil {
		return Result{}, err
	}
	s := sidecar{Options: o, Name: workload.Metadata.Name, Namespace: workload.Metadata.Namespace}
	s.Node = cmp.Or(o.Node, s.Name)
	var account string
	if err := workload.edit(func(root *yaml.Node) (err error) {
		account, err = s.addTo(root, templatePaths[workload.kind()])
		return err
	}); err != nil {
		return Result{}, fmt.Errorf("%s: %w", workload, err)
	}
	if documents, err = s.placePolicy(documents, workload); err != nil {
		return Result{}, err
	}
	return Result{join(documents), s.Node, s.Namespace, account}, nil
}

func choose(documents []*document, wanted string) (*document, error) {
	var all []string
	var chosen []*document
	for _, d := range documents {
		if _, ok := templatePaths[d.kind()]; !ok {
			continue
		}
		all = append(all, d.String())
		if wanted == "" || wanted == d.Metadata.Name || strings.EqualFold(wanted, d.String()) {
			chosen = append(chosen, d)
		}
	}
	switch {
	case len(all) == 0:
		return nil, errors.New("found no Pod (v1), Deployment, StatefulSet or DaemonSet (apps/v1), Job or CronJob (batch/v1): give one as a document of its own, not in a List")
	case len(chosen) != 1:
		return nil, fmt.Errorf("choose one workload with --workload KIND/NAME: there is %.500s", strings.Join(all, ", "))
	}
	return chosen[0], nil
}

// A podSpec has the fields that decide whether a sidecar can go into a pod.
type podSpec struct {
	ServiceAccountName    string      `yaml:"serviceAccountName"`
	ServiceAccount        string      `yaml:"serviceAccount"` // its deprecated spelling
	HostNetwork           bool        `yaml:"hostNetwork"`
	HostPID               bool        `yaml:"hostPID"`
	ShareProcessNamespace bool        `yaml:"shareProcessNamespace"`
	Containers            []container `yaml:"containers"`
	InitContainers        []container `yaml:"initContainers"`
}

type container struct {
	Name   string                  `yaml:"name"`
	Mounts []struct{ Name string } `yaml:"volumeMounts"`
	Ports  []struct {
		Number int `yaml:"containerPort"`
	} `yaml:"ports"`
}

func (c container) isSidecar() bool {
	return c.Name == containerName && slices.Contains(c.Mounts, struct{ Name string }{tokenVolume})
}

func (p podSpec) check() error {
	switch {
	case len(p.Containers) == 0:
		return errors.New("its pod has no containers: check the manifest's indentation")
	case p.HostNetwork:
		return errors.New("with hostNetwork the whole host shares the pod's loopback, and no NetworkPolicy applies: remove it")
	case p.HostPID || p.ShareProcessNamespace:
		return errors.New("with hostPID or shareProcessNamespace, other containers could read the sidecar's key: remove it")
	}
	for _, c := range slices.Concat(p.Containers, slices.DeleteFunc(p.InitContainers, container.isSidecar)) {
		if c.Name == containerName {
			return fmt.Errorf("a container is called %s already: rename it", containerName)
		}
		for _, mount := range c.Mounts {
			if mount.Name == tokenVolume || mount.Name == dataVolume {
				return fmt.Errorf("container %.80q mounts %s, which is for the sidecar alone: remove the mount", c.Name, mount.Name)
			}
		}
		for _, port := range c.Ports {
			if slices.Contains([]int{ingressPort, egressPort, adminPort}, port.Number) {
				return fmt.Errorf("container %.80q has port %d, which the sidecar needs: move it", c.Name, port.Number)
			}
		}
	}
	return nil
}

// addTo edits a workload, and returns the ServiceAccount of its pods.
func (s sidecar) addTo(root *yaml.Node, templatePath []string) (string, error) {
	if s.Name == "" || len(s.Name) > maxLabel {
		return "", fmt.Errorf("give it a metadata.name of 1 to %d characters, which has to fit a label", maxLabel)
	}
	if err := wire.CheckName(s.Node); err != nil {
		return "", fmt.Errorf("--node: %w", err)
	}
	spec, specErr := reach(root, yaml.MappingNode, slices.Concat(templatePath, []string{"spec"})...)
	labels, labelsErr := reach(root, yaml.MappingNode, slices.Concat(templatePath, []string{"metadata", "labels"})...)
	if err := cmp.Or(specErr, labelsErr); err != nil {
		return "", err
	}
	var pod podSpec
	if err := spec.Decode(&pod); err != nil {
		return "", err
	}
	containers, containersErr := reach(spec, yaml.SequenceNode, "initContainers")
	volumes, volumesErr := reach(spec, yaml.SequenceNode, "volumes")
	parts, partsErr := s.render(podTemplate)
	if err := cmp.Or(pod.check(), containersErr, volumesErr, partsErr); err != nil {
		return "", err
	}

	set(labels, label, get(parts, "label"))
	added := get(parts, "container")
	if resources := get(named(containers, containerName), "resources"); resources != nil {
		set(added, "resources", resources)
	}
	put(containers, added)
	put(volumes, get(parts, "token"))
	if named(volumes, dataVolume) == nil && !claims(root, dataVolume) {
		put(volumes, get(parts, "data"))
	}
	return cmp.Or(pod.ServiceAccountName, pod.ServiceAccount, "default"), nil
}

// claims reports whether a workload is a StatefulSet that gives each pod a volume of this name.
func claims(root *yaml.Node, volume string) bool {
	templates := get(get(root, "spec"), "volumeClaimTemplates")
	return templates != nil && slices.ContainsFunc(templates.Content, func(t *yaml.Node) bool { return nameOf(get(t, "metadata")) == volume })
}

// placePolicy gives a workload with an ingress its NetworkPolicy, and takes it from one without.
func (s sidecar) placePolicy(documents []*document, workload *document) ([]*document, error) {
	at := slices.IndexFunc(documents, func(d *document) bool {
		return d.kind() == [2]string{"networking.k8s.io/v1", "NetworkPolicy"} && d.Metadata == metadata{s.PolicyName(), s.Namespace}
	})
	switch {
	case s.Upstream == "" && at < 0:
		return documents, nil
	case s.Upstream == "":
		return slices.Delete(documents, at, at+1), nil
	}
	policy, err := s.render(policyTemplate)
	if err != nil {
		return nil, err
	}
	if at >= 0 {
		return documents, documents[at].edit(func(root *yaml.Node) error {
			set(root, "spec", get(policy, "spec"))
			return nil
		})
	}
	text, err := encode(policy)
	// Before the workload, so that kubectl closes the way before any pod starts.
	return slices.Insert(documents, slices.Index(documents, workload), &document{text: text}), err
}
