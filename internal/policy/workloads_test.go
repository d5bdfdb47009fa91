package policy

import (
	"strings"
	"testing"
)

func TestOnlyNamedWorkloadsEnrol(t *testing.T) {
	p, err := Parse("policy", []byte(`
trust_domain: bank.example
nodes:
  bank: {service_accounts: finance/bank, spiffe_ids: [spiffe://corp.example/bank]}
  worker-*: {service_accounts: [jobs/worker]}
  vm:
`))
	if err != nil {
		t.Fatal(err)
	}
	for pair, want := range map[[2]string]bool{
		{"bank", "finance/bank"}: true, {"bank", "spiffe://corp.example/bank"}: true, {"worker-7", "jobs/worker"}: true,
		{"bank", "jobs/worker"}: false, {"bank", "other/bank"}: false, {"bank", "spiffe://corp.example/bank/x"}: false,
		{"bank", ""}: false, {"vm", "finance/bank"}: false, {"absent", "finance/bank"}: false,
	} {
		if got := p.Enrols(pair[0], pair[1]); got != want {
			t.Errorf("%q: got %v", pair, got)
		}
	}
	for _, bad := range []string{
		"service_accounts: bank", `service_accounts: "finance/*"`, "service_accounts: system:serviceaccount:finance:bank",
		"spiffe_ids: finance/bank", "spiffe_ids: spiffe://corp.example", `spiffe_ids: "spiffe://corp.example/*"`,
	} {
		if _, err := Parse("policy", []byte("trust_domain: a\nnodes:\n  bank:\n    "+bad)); err == nil || !strings.Contains(err.Error(), "is not one") {
			t.Errorf("%s: got %v", bad, err)
		}
	}
}
