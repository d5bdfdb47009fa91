package inject

import (
	"fmt"
	"strconv"
	"strings"
	"text/template"

	"go.yaml.in/yaml/v3"

	"irca/identity/platform"
)

// What the templates below call things.
const (
	containerName = "irca"
	tokenVolume   = "irca-token"
	dataVolume    = "irca-data"
	label         = "irca/workload"
)

const ingressPort, egressPort, adminPort = 8471, 8472, 8473

// A sidecar is what the templates are filled from.
type sidecar struct {
	Options
	Name, Namespace string // of the workload
}

func (s sidecar) PolicyName() string { return s.Name + "-irca" }
func (s sidecar) Audience() string   { return platform.Audience(s.Pin) }
func (sidecar) AdminPort() int       { return adminPort }
func (s sidecar) Ports() []int       { return append([]int{ingressPort}, s.OpenPorts...) }

// StartupPath is what the pod's own containers wait for. An ingress is ready only
// once their server answers, so waiting for that would keep the pod from starting.
func (s sidecar) StartupPath() string {
	if s.Upstream != "" {
		return "/healthz"
	}
	return "/readyz"
}

func (s sidecar) Args() []string {
	args := []string{
		"sidecar", "--node=" + s.Node, "--gateway=" + s.Gateway, "--gateway-pin=" + s.Pin.String(),
		"--service-account-token-file=/run/irca/token", "--data=/data", fmt.Sprint("--admin-listen=:", adminPort),
	}
	if s.Upstream != "" {
		args = append(args, fmt.Sprint("--listen=:", ingressPort), "--upstream="+s.Upstream)
	}
	if s.Egress {
		args = append(args, fmt.Sprint("--egress=127.0.0.1:", egressPort))
	}
	args = append(args, s.Flags...)
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "$", "$$") // the kubelet would expand $(NAME)
	}
	return args
}

const podTemplate = `
label: {{quote .Name}}
container:
  name: irca
  image: {{quote .Image}}
  restartPolicy: Always
  args:
  {{- range .Args}}
  - {{quote .}}
  {{- end}}
  env:
  - {name: TMPDIR, value: /data}
  {{- if .Upstream}}
  - name: IRCA_ADVERTISE
    valueFrom: {fieldRef: {fieldPath: status.podIP}}
  {{- end}}
  startupProbe:
    httpGet: {path: {{.StartupPath}}, port: {{.AdminPort}}}
    periodSeconds: 1
    failureThreshold: 300
  readinessProbe:
    httpGet: {path: /readyz, port: {{.AdminPort}}}
    periodSeconds: 2
  livenessProbe:
    httpGet: {path: /healthz, port: {{.AdminPort}}}
    timeoutSeconds: 5
  resources:
    requests: {cpu: 50m, memory: 64Mi}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    readOnlyRootFilesystem: true
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}
  volumeMounts:
  - {name: irca-token, mountPath: /run/irca, readOnly: true}
  - {name: irca-data, mountPath: /data}
token:
  name: irca-token
  projected:
    sources:
    - serviceAccountToken:
        path: token
        audience: {{quote .Audience}}
        expirationSeconds: 600
data:
  name: irca-data
  emptyDir: {}
`

const policyTemplate = `
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{quote .PolicyName}}
  {{- with .Namespace}}
  namespace: {{quote .}}
  {{- end}}
spec:
  podSelector:
    matchLabels:
      irca/workload: {{quote .Name}}
  policyTypes: [Ingress]
  ingress:
  - ports:
    {{- range .Ports}}
    - {protocol: TCP, port: {{.}}}
    {{- end}}
`

// render fills a template. YAML's double quotes have every escape that Go's have.
func (s sidecar) render(text string) (*yaml.Node, error) {
	var filled strings.Builder
	if err := template.Must(template.New("").Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(text)).Execute(&filled, s); err != nil {
		return nil, err
	}
	var parsed yaml.Node
	if err := yaml.Unmarshal([]byte(filled.String()), &parsed); err != nil {
		return nil, err
	}
	return parsed.Content[0], nil
}
