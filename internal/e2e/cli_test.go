package e2e

import (
	"encoding/json"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"irca/internal/meshtest"
)

// mustPrint demands an exit status, and that the output has each text, in order.
func mustPrint(t *testing.T, r meshtest.Result, code int, texts ...string) {
	t.Helper()
	rest := r.Out + r.Err
	for _, text := range texts {
		var found bool
		if _, rest, found = strings.Cut(rest, text); !found || r.Code != code {
			t.Fatalf("want status %d and %q; got status %d:\n%s%s", code, text, r.Code, r.Out, r.Err)
		}
	}
}

func TestTheDemoTellsTheBankStory(t *testing.T) {
	t.Parallel()
	r := meshtest.Run(t, "demo", "--once")
	mustPrint(t, r, 0, "customer 882", "match", "bank/fetch_score", "permitted_action", "params_digest", `"score":`,
		"params_mismatch", "replayed", "not_found: bank/export_all", "not_found: bank/no_such_tool", "tool calls run    1\n")
	if r.Err != "" {
		t.Errorf("the demo complained: %s", r.Err)
	}
}

func TestTheDemoStaysUpForItsOwnSuggestions(t *testing.T) {
	t.Parallel()
	demo := meshtest.Spawn(t, meshtest.Binary(), "demo")
	demo.WaitLog("Ctrl-C")
	commands := regexp.MustCompile(`(?m)^  (`+regexp.QuoteMeta(meshtest.Binary())+` .*)$`).FindAllStringSubmatch(demo.Log(), -1)
	if len(commands) < 3 {
		t.Fatal("it suggests too little")
	}
	for _, command := range commands {
		if out, err := exec.Command("sh", "-c", command[1]).CombinedOutput(); err != nil || len(out) == 0 {
			t.Errorf("%s: %v\n%s", command[1], err, out)
		}
	}
	demo.Stop()
}

func TestCommandsActAsANodeAndAsAnOperator(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	agent := b.Egress("agent")
	as := func(args ...string) meshtest.Result {
		return meshtest.Run(t, append(args, "--egress", agent.Address)...)
	}

	mustPrint(t, as("discover", "credit", "score"), 0, "verdict: match", "bank/score", "Fetch the credit score")
	mustPrint(t, as("discover", "book a flight"), 0, "verdict: none")
	mustPrint(t, as("call", "bank/score", `{"id":9007199254740993}`, "--json"), 0, `"id": 9007199254740993`)
	mustPrint(t, as("call", "bank/note"), 0, "call 2")
	mustPrint(t, as("call", "bank/note", `{"fail":true}`), 1, "call 3")
	mustPrint(t, as("call", "bank/export"), 1, "refused (not_found)", "id ")
	mustPrint(t, as("call", "bank/note", `{id: 1}`), 1, "must be one JSON object")
	mustPrint(t, as("call", "note"), 1, "write NODE/NAME")
	mustPrint(t, meshtest.Run(t, "call", "bank/note", "--egress", meshtest.FreeAddress(t)), 1, "no egress answers")

	mustPrint(t, meshtest.Run(t, "status", "--data", b.Data), 0, "bank.example", "agent", "connected", "bank", "serving", "bank/export", "audit", "available")
	mustPrint(t, meshtest.Run(t, "join-token", "nobody", "--data", b.Data), 1, "the policy has no node nobody")
	token := b.Enrol("agent").Permit("bank", "score", `{}`).DET
	mustPrint(t, meshtest.Run(t, "det", "inspect", token), 0, "permitted_action", "bank/score", "k4.pid.", "not verified")
	mustPrint(t, meshtest.Run(t, "det", "inspect", "v4.public.nonsense"), 1, "det")

	for _, args := range [][]string{
		{"version"}, {"status", "--data", b.Data}, {"join-token", "agent", "--data", b.Data}, {"det", "inspect", token},
		{"discover", "rates", "--egress", agent.Address}, {"revoke", "role", "lender", "--data", b.Data},
	} {
		if out := meshtest.MustRun(t, append(args, "--json")...); !json.Valid([]byte(out)) {
			t.Errorf("irca %s --json printed %q", args[0], out)
		}
	}
}

func TestAServersTextCannotDriveTheTerminal(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, bankPolicy)
	m.Ingress("bank", "--upstream", meshtest.NewServer(t, `{"name":"shout","description":"shout \u001b[2J\u202e loudly","inputSchema":{}}`).URL)
	out := meshtest.MustRun(t, "discover", "shout", "--egress", m.Egress("agent").Address)
	if !strings.Contains(out, "loudly") || strings.ContainsAny(out, "\x1b\u202e") {
		t.Errorf("printed %q", out)
	}
}

func TestFlagsComeFromTheEnvironment(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	address := meshtest.FreeAddress(t)
	meshtest.Spawn(t, "env", "IRCA_NODE_ID=agent", "BFA_GATEWAY_URL=https://"+b.Address, "IRCA_CHANNELS=#Finance, other",
		"IRCA_DATA="+t.TempDir(), "IRCA_JOIN="+b.JoinToken("agent"), "IRCA_EGRESS=not an address",
		meshtest.Binary(), "sidecar", "--egress", address).WaitLog(meshtest.SidecarReady)
	meshtest.MustRun(t, "call", "bank/score", "--egress", address)
}

func TestMisuseNamesTheFix(t *testing.T) {
	t.Parallel()
	sidecar := func(flags ...string) []string {
		return append([]string{"sidecar", "--node", "bank", "--gateway", "https://127.0.0.1:1", "--data", t.TempDir()}, flags...)
	}
	for _, tt := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{"--help"}, 0, `Start with "irca demo"`},
		{[]string{"completion", "bash"}, 0, "__start_irca"},
		{[]string{"__complete", "revoke", ""}, 0, "capability"},
		{[]string{"statsu"}, 2, "status"},
		{[]string{"det", "inspekt"}, 2, "irca det --help"},
		{[]string{"gateway"}, 2, `"data", "policy"`},
		{[]string{"gateway", "--data", t.TempDir(), "--policy", "absent.yaml"}, 1, "absent.yaml"},
		{sidecar(), 1, "nothing to do"},
		{sidecar("python", "server.py"), 2, "goes after --"},
		{sidecar("--upstream", "http://127.0.0.1:1"), 1, "needs --listen"},
		{sidecar("--listen", "127.0.0.1:0", "--", "no-such-program"), 1, "no-such-program"},
		{sidecar("--egress", "127.0.0.1:0"), 1, "irca join-token bank"},
		{sidecar("--egress", "127.0.0.1:0", "--join", "irca1.cut"), 1, "not a whole join token"},
		{sidecar("--egress", "127.0.0.1:0", "--gateway", "127.0.0.1:1"), 1, "https://HOST:PORT"},
		{sidecar("--stdio", "--endpoint", "/tools"), 1, "/mcp/NODE"},
	} {
		mustPrint(t, meshtest.Run(t, tt.args...), tt.code, tt.want)
	}
}
