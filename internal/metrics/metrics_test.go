package metrics

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"irca/internal/hop"
	"irca/internal/wire"
)

const token = "0123456789abcdef"

func writeToken(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func newIngress(t testing.TB, tokenFile string) (*Registry, *Ingress) {
	r, err := New(tokenFile)
	if err != nil {
		t.Fatal(err)
	}
	none := func() int { return 0 }
	return r, r.Ingress(Backlogs{none, none})
}

func scrape(t *testing.T, r *Registry, authorization string) (int, string) {
	t.Helper()
	resp, err := r.Do(t.Context(), &hop.Request{Header: hop.Header{{Name: "Authorization", Value: authorization}}})
	if err != nil {
		t.Fatal(err)
	}
	body, _ := hop.ReadAll(resp, 16<<20)
	return resp.Status, string(body)
}

func wantLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
}

func timesOf(upstream time.Duration) Times {
	at := time.Unix(1e9, 0)
	return Times{Arrived: at, Sent: at, FirstByte: at, Ended: at.Add(upstream)}
}

func TestAnOpenScrapeHasTheSumsOfTheNamedOne(t *testing.T) {
	r, m := newIngress(t, writeToken(t, token))
	m.Capability("bank/pay").Called("executed", timesOf(time.Second))
	m.Capability("bank/wipe").Called("executed", timesOf(2*time.Second))
	m.Capability("bank/wipe").Called(Refused, Times{})
	for range 2 { // summing must leave the series as they are
		_, open := scrape(t, r, "")
		wantLines(t, open, `irca_calls_total{outcome="executed"} 2`, `irca_calls_total{outcome="refused"} 1`, `irca_upstream_duration_seconds_sum 3`,
			`irca_upstream_duration_seconds_count 2`, `irca_upstream_duration_seconds_bucket{le="1"} 1`, `irca_upstream_duration_seconds_bucket{le="2.5"} 2`)
		if strings.Contains(open, "bank") || strings.Contains(open, "capability=") {
			t.Errorf("an open scrape has names:\n%s", open)
		}
		_, named := scrape(t, r, "bearer "+token)
		wantLines(t, named, `irca_calls_total{capability="bank/pay",outcome="executed"} 1`, `irca_upstream_duration_seconds_sum{capability="bank/wipe"} 2`)
	}
}

func TestOnlyTheTokenInTheFileGetsNames(t *testing.T) {
	for _, text := range []string{token, token + "\r\n", "\ufeff" + token + "\n"} {
		path := writeToken(t, text)
		r, _ := newIngress(t, path)
		for authorization, want := range map[string]int{"Bearer " + token: 200, "Bearer " + token[1:]: 401, "Basic " + token: 401, "Bearer": 401, token: 401} {
			if status, _ := scrape(t, r, authorization); status != want {
				t.Errorf("file %q, header %q: HTTP %d", text, authorization, status)
			}
		}
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		for _, authorization := range []string{"Bearer " + token, "Bearer "} {
			if status, _ := scrape(t, r, authorization); status != http.StatusUnauthorized {
				t.Errorf("an emptied file, header %q: HTTP %d", authorization, status)
			}
		}
	}
	r, _ := newIngress(t, "")
	if status, _ := scrape(t, r, "Bearer "); status != http.StatusUnauthorized {
		t.Errorf("no file: HTTP %d", status)
	}
	for _, path := range []string{writeToken(t, ""), writeToken(t, "short"), writeToken(t, "# a comment\n"+token), filepath.Join(t.TempDir(), "absent")} {
		if _, err := New(path); err == nil || !strings.Contains(err.Error(), "--metrics-token-file") {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestSeriesAreBounded(t *testing.T) {
	r, m := newIngress(t, writeToken(t, token))
	for i := range 10 * MaxCapabilities {
		m.Capability(fmt.Sprint("bank/tool", i)).Called(Answered, Times{})
		m.Refused(wire.Reason(fmt.Sprint("made up ", i)))
	}
	_, named := scrape(t, r, "Bearer "+token)
	wantLines(t, named, `irca_calls_total{capability="other",outcome="answered"} 4500`, `irca_refusals_total{reason="other",role="ingress"} 5000`)
	if n := strings.Count(named, `capability="bank/`); n != 44*MaxCapabilities {
		t.Errorf("%d named series", n)
	}
}

func TestEveryReasonHasASeries(t *testing.T) {
	source, err := os.ReadFile("../wire/refusal.go")
	declared := regexp.MustCompile(`Reason = "(\w+)"`).FindAllSubmatch(source, -1)
	if err != nil || len(declared) != len(wire.Reasons()) {
		t.Errorf("%d reasons are declared and %d listed: %v", len(declared), len(wire.Reasons()), err)
	}
	for _, match := range declared {
		if !slices.Contains(wire.Reasons(), wire.Reason(match[1])) {
			t.Errorf("wire.Reasons lacks %s", match[1])
		}
	}
}

// countCall returns what counts one call at both sidecars.
func countCall(t testing.TB) func() {
	r, m := newIngress(t, "")
	capability, egress, times := m.Capability("bank/rates"), r.Egress(), timesOf(time.Millisecond)
	return func() {
		egress.Authorized(time.Microsecond)
		capability.Called(Answered, times)
		egress.Called(Answered, time.Millisecond)
	}
}

func TestCountingAllocatesNothing(t *testing.T) {
	if n := testing.AllocsPerRun(100, countCall(t)); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkCountCall(b *testing.B) {
	for count := countCall(b); b.Loop(); {
		count()
	}
}
