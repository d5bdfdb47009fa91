package demo

import (
	"fmt"
	"os"
	"strings"
)

// tokenFile is beside prometheus.yml, which is where Prometheus looks for it.
const tokenFile = "metrics-token"

// configurePrometheus writes a configuration that scrapes every part of the mesh, and returns its path.
func (m *mesh) configurePrometheus(gatewayURL string) (path string, _ error) {
	path = m.path("prometheus.yml")
	return path, os.WriteFile(path, fmt.Appendf(nil, `scrape_configs:
  - job_name: irca
    scrape_interval: 2s
    authorization: {credentials_file: %s}
    static_configs:
      - targets: ["%s", "%s"]
`, tokenFile, strings.TrimPrefix(gatewayURL, "http://"), strings.Join(m.admins, `", "`)), 0o600)
}
