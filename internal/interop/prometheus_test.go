//go:build interop

package interop

import (
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"irca/internal/meshtest"
)

const monitoringDir = "../../deploy/monitoring"

func TestAlertRules(t *testing.T) {
	t.Parallel()
	run(t, monitoringDir, "promtool", "test", "rules", "alerts_test.yml")
	tests := fileText(t, monitoringDir, "alerts_test.yml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(fileText(t, monitoringDir, "alerts.yml"), -1) {
		if !strings.Contains(tests, alert[1]) {
			t.Errorf("%s has no test", alert[1])
		}
	}
}

func TestPrometheusScrapesTheDemo(t *testing.T) {
	t.Parallel()
	demo := meshtest.Spawn(t, meshtest.Binary(), "demo")
	demo.WaitLog("Ctrl-C")
	t.Cleanup(demo.Stop) // which removes its directory
	config := regexp.MustCompile(`prometheus --config.file (\S+)`).FindStringSubmatch(demo.Log())[1]
	address := meshtest.FreeAddress(t)
	meshtest.Spawn(t, "prometheus", "--config.file", config, "--storage.tsdb.path", t.TempDir(), "--web.listen-address", address).WaitLog("ready to receive web requests")

	query := func(t *testing.T, expression string) (results int) {
		t.Helper()
		resp := getWithToken(t, "http://"+address+"/api/v1/query?query="+url.QueryEscape(expression), "")
		defer resp.Body.Close()
		var answer struct {
			Error string
			Data  struct{ Result []any }
		}
		if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil || answer.Error != "" {
			t.Fatalf("%s: %v %s", expression, err, answer.Error)
		}
		return len(answer.Data.Result)
	}
	await := func(t *testing.T, expression string) {
		t.Helper()
		meshtest.Eventually(t, expression, func() bool { return query(t, expression) > 0 })
	}

	t.Run("promtool finds no fault", func(t *testing.T) {
		targets := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindAllString(fileText(t, config), -1)
		for _, target := range targets[:3] { // the gateway, an ingress and an egress
			for _, token := range []string{"", fileText(t, filepath.Dir(config), "metrics-token")} {
				resp := getWithToken(t, "http://"+target+"/metrics", token)
				check := exec.CommandContext(t.Context(), "promtool", "check", "metrics")
				check.Stdin = resp.Body
				if out, err := check.CombinedOutput(); err != nil || len(out) > 0 || resp.StatusCode != http.StatusOK {
					t.Errorf("%s: HTTP %d, %v\n%s", target, resp.StatusCode, err, out)
				}
				resp.Body.Close()
			}
		}
	})

	t.Run("queries tell the demo's story", func(t *testing.T) {
		for _, expression := range []string{
			`count(up == 1) == 8 and count(irca_build_info) == 8`,
			`sum(irca_instances{state="serving"}) == 4`,
			`irca_capabilities{node="crm", state="revoked"} == 1`,
			`rate(irca_calls_total{capability="crm/find_customer", outcome="answered"}[1m]) > 0`,
			`irca_calls_total{capability="bank/transfer", outcome="executed"} > 0`,
			`irca_refusals_total{role="ingress", reason="params_mismatch"} == 1`,
			`irca_refusals_total{role="gateway", reason="not_found"} > 0`,
			`irca_mints_total{binding="exact"} > 0`,
			`irca_discoveries_total{verdict="match"} > 0 and on () irca_discovery_confidence_sum > 0.5`,
			// The tool sleeps for at least 12.5 ms.
			`irca_upstream_first_byte_seconds_sum{capability="fraud-check/screen_customer"} / irca_upstream_first_byte_seconds_count > 0.0125`,
			`count(irca_certificate_expiry_timestamp_seconds{certificate="svid"} - time() > 1800 < 3601) == 8`,
			`min(irca_revision) == max(irca_revision) and max(irca_xds_lag_seconds) == 0`,
		} {
			await(t, expression)
		}
	})

	t.Run("the alerts, the dashboard and the manual use what exists", func(t *testing.T) {
		grafana := fileText(t, monitoringDir, "grafana.json")
		manual := fileText(t, "../../docs/monitoring.md")
		names := regexp.MustCompile(`\birca_\w+`).FindAllString(grafana+fileText(t, monitoringDir, "alerts.yml"), -1)
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			if query(t, name) == 0 {
				t.Errorf("%s does not exist", name)
			}
		}
		for _, name := range regexp.MustCompile(`\birca_\w+`).FindAllString(manual, -1) {
			if query(t, name+" or "+name+"_count") == 0 {
				t.Errorf("%s, in the manual, does not exist", name)
			}
		}
		var dashboard struct {
			Panels []struct{ Targets []struct{ Expr string } }
		}
		if err := json.Unmarshal([]byte(grafana), &dashboard); err != nil || len(dashboard.Panels) == 0 {
			t.Fatalf("the dashboard has no panels: %v", err)
		}
		// The demo's own refusals are rare, and a rate needs one between two scrapes.
		meshtest.Run(t, "call", "bank/absent", "--egress", regexp.MustCompile(`--egress (\S+)`).FindStringSubmatch(demo.Log())[1])
		for _, panel := range dashboard.Panels {
			for _, target := range panel.Targets {
				await(t, strings.NewReplacer("$job", "irca", "$__rate_interval", "1m").Replace(target.Expr))
			}
		}
	})
}

func getWithToken(t *testing.T, address, token string) *http.Response {
	t.Helper()
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	return resp
}

func fileText(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
