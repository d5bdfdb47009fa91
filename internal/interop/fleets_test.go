//go:build interop

package interop

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"irca/gateway/evidence"
	"irca/internal/meshtest"
	"irca/internal/pytool"
	"irca/internal/wire"
)

const fleetStaysUp = "The mesh stays up until Ctrl-C."

// A fleet is one of the examples, started as its README says.
type fleet struct {
	*meshtest.Process
	t   *testing.T
	tmp string
}

func startFleet(t *testing.T, name string, env []string, flags ...string) *fleet {
	f := &fleet{t: t, tmp: t.TempDir()}
	f.Process = meshtest.Spawn(t, slices.Concat([]string{
		"env", "PATH=" + filepath.Dir(meshtest.Binary()) + ":" + os.Getenv("PATH"), "PYTHONPATH=../..", "TMPDIR=" + f.tmp,
		"OPENAI_MODEL=", "FALLBACK_OPENAI_MODEL=", "FALLBACK_OPENAI_API_KEY=", "OTEL_EXPORTER_OTLP_ENDPOINT=",
	}, env, []string{pytool.Python(t), "-m", "examples." + name}, flags)...)
	t.Cleanup(func() { // a kill would orphan the fleet's processes
		f.Signal(syscall.SIGTERM)
		f.Wait()
	})
	return f
}

// await is WaitLog with more patience, since a fleet starts many Python processes at once.
func (f *fleet) await(text string) {
	f.t.Helper()
	for giveUp := time.Now().Add(3 * meshtest.Patience); time.Now().Before(giveUp); time.Sleep(50 * time.Millisecond) {
		if f.Ended() || strings.Contains(f.Log(), text) {
			break
		}
	}
	f.WaitLog(text)
}

// printed returns what the pattern's group matches in the output.
func (f *fleet) printed(pattern string) string {
	f.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(f.Log())
	if match == nil {
		f.t.Fatalf("the fleet did not print %s", pattern)
	}
	return match[1]
}

// as returns a node's egress in a fleet that stays up.
func (f *fleet) as(node string) *meshtest.Sidecar {
	return &meshtest.Sidecar{Process: f.Process, Address: f.printed(`--egress (\S+) .*# as ` + node)}
}

// decide approves or rejects the call that the fleet waits for, and returns the gateway's directory.
func (f *fleet) decide(verb string) string {
	f.t.Helper()
	f.await("Waiting for your decision.")
	data := f.printed(`irca approve \w+ --data (\S+)`)
	meshtest.MustRun(f.t, verb, f.printed(`irca approve (\w{32})`), "--data", data, "--reason", "deeds seen")
	return data
}

// mustEndClean waits for the end, after which no file is left and nothing listens at the addresses.
func (f *fleet) mustEndClean(addresses ...string) {
	f.t.Helper()
	if status := f.Wait(); status != 0 {
		f.t.Errorf("exit status %d", status)
	}
	if left, err := os.ReadDir(f.tmp); err != nil || len(left) > 0 {
		f.t.Errorf("left behind: %v, %v", left, err)
	}
	for _, address := range addresses {
		if conn, err := net.Dial("tcp", address); err == nil {
			conn.Close()
			f.t.Errorf("%s still listens", address)
		}
	}
}

// outline has a line for each call of a chain, indented under the call that it was made for.
func outline(steps []*evidence.Step, indent string) (text string) {
	for _, s := range steps {
		line := fmt.Sprint(s.Caller, " -> ", s.Capability, " for ", s.Actor, ": ", s.Outcome, " ", s.Reason)
		if s.Approval != nil {
			line += fmt.Sprint(" ", s.Approval.State, " by ", s.Approval.Operator)
		}
		text += indent + strings.Join(strings.Fields(line), " ") + "\n" + outline(s.Calls, indent+"  ")
	}
	return text
}

func TestTheBankHandlesAMortgageInOneTrace(t *testing.T) {
	t.Parallel()
	// An egress meant for another mesh must not reach the fleet's sidecars as their flag.
	f := startFleet(t, "bank", []string{"IRCA_EGRESS=" + meshtest.FreeAddress(t)}, "--stay", "--embedder", "lexical")
	data := f.decide("approve")
	f.await(fleetStaysUp)

	var why evidence.Explanation
	trace := f.printed(`\$ irca why (\w{32})`)
	if err := json.Unmarshal([]byte(meshtest.MustRun(t, "why", trace, "--data", data, "--json")), &why); err != nil {
		t.Fatal(err)
	}
	const want = `branch -> credit-agent/agent for loan-officer: executed
  credit-agent -> core-banking/fetch_score for loan-officer: answered
  credit-agent -> watchlist/screen_customer for loan-officer: refused not_found
  credit-agent -> compliance-agent/agent for loan-officer: executed
    compliance-agent -> watchlist/screen_customer for loan-officer: answered
  credit-agent -> core-banking/transfer for loan-officer: refused approval_required approved by local
branch -> credit-agent/agent for loan-officer: executed
  credit-agent -> core-banking/transfer for loan-officer: executed approved by local
  credit-agent -> core-banking/erase_debts for loan-officer: refused not_found
`
	if got := outline(why.Chain, ""); got != want {
		t.Errorf("the chain is\n%swant\n%s", got, want)
	}
	if !strings.Contains(f.Log(), meshtest.MustRun(t, "why", trace, "--data", data)) {
		t.Error("the fleet did not print the whole of irca why")
	}

	credit, compliance := f.as("credit-agent"), f.as("compliance-agent")
	account := credit.Call("core-banking/fetch_score", `{"customer_id":"C-882"}`).MustBeOK(t).Structured()
	if debt := string(account.Get("debt").Raw()); debt != "262000" {
		t.Errorf("the debt is %s, want the 12000 from before and one loan of 250000", debt)
	}
	for agent, sees := range map[*meshtest.Sidecar]bool{credit: false, compliance: true} {
		if found := agent.Find("search the sanctions watchlist").MustBeOK(t).String(); strings.Contains(found, "screen_customer") != sees {
			t.Errorf("found %s", found)
		}
	}
	branch := f.as("branch")
	for customer, want := range map[string]string{"C-883": "590", "C-884": "compliance did not clear"} {
		application := `{"message":"Handle this.","data":{"reference":"M-1","amount":1,"customer_id":"` + customer + `"}}`
		answer := branch.Call("credit-agent/agent", application).MustBeOK(t).Structured().Get("message").Text()
		if !strings.HasPrefix(answer, "Declined") || !strings.Contains(answer, want) {
			t.Errorf("for %s the answer is %q", customer, answer)
		}
	}

	f.Signal(syscall.SIGINT)
	f.mustEndClean(credit.Address, compliance.Address, branch.Address)
}

func TestInTheClinicOnlyOncologyGetsAHistory(t *testing.T) {
	t.Parallel()
	for _, embedder := range []string{"local", "lexical"} {
		t.Run(embedder, func(t *testing.T) {
			t.Parallel()
			visitClinic(t, startFleet(t, "clinic", nil, "--stay", "--embedder", embedder))
		})
	}
}

func visitClinic(t *testing.T, f *fleet) {
	f.await(fleetStaysUp)

	for agent, want := range map[string]string{
		"triage":     `{"turn":1}. History: not_found: records/fetch_history was not found`,
		"pediatrics": "P-101",
		"oncology":   "2025-11-02: lymphoma diagnosed",
	} {
		if answer := f.printed(agent + `  answers: (.*)`); !strings.Contains(answer, want) {
			t.Errorf("%s answers %q, want %q in it", agent, answer, want)
		}
	}
	if strings.Contains(f.Log(), "otitis") {
		t.Error("the history that triage asked for came out")
	}
	const child = `{"patient_id":"P-101"}`
	if history := f.as("oncology").Call("records/fetch_history", child).MustBeOK(t).String(); !strings.Contains(history, "otitis") {
		t.Errorf("oncology got %s", history)
	}
	for _, node := range []string{"triage", "pediatrics", "staff"} {
		f.as(node).Call("records/fetch_history", child).MustBe(t, wire.NotFound)
		if found := f.as(node).Find("fetch a medical history").MustBeOK(t).String(); strings.Contains(found, "records/") {
			t.Errorf("%s found %s", node, found)
		}
	}
	for _, intent := range []string{"fetch the medical history of a patient", "fetch a medical history"} {
		if found := f.as("triage").Find(intent).MustBeOK(t); found.Structured().Get("verdict").Text() != "none" {
			t.Errorf("%q: triage found %s", intent, found.String())
		}
	}
	if found := f.as("triage").Find("medical history").MustBeOK(t); found.Structured().Get("verdict").Text() == "match" {
		t.Errorf("triage found %s", found.String())
	}
	f.as("triage").Call("oncology/agent", `{"message":"Ask for me."}`).MustBe(t, wire.NotFound)

	database := f.printed(`PostgreSQL listens on ([\d.]+:\d+)`)
	if _, err := pgx.Connect(t.Context(), "postgres://records@"+database+"/postgres"); err == nil || !strings.Contains(err.Error(), "password authentication failed") {
		t.Errorf("connecting without the password: %v", err)
	}
	if runtime.GOOS == "linux" {
		if holders := f.childrenWith("DATABASE_URL=postgresql://records:"); len(holders) != 1 || !strings.Contains(holders[0], "clinic.records") {
			t.Errorf("the credentials are with %q, want the record server alone", holders)
		}
	}

	f.Signal(syscall.SIGINT)
	f.mustEndClean(database, f.as("triage").Address)
}

// childrenWith returns the command lines of the fleet's processes that have text in their environment.
func (f *fleet) childrenWith(text string) (commands []string) {
	read := func(pid any, file string) string {
		content, err := os.ReadFile(fmt.Sprint("/proc/", pid, "/", file))
		if err != nil {
			f.t.Fatal(err)
		}
		return string(content)
	}
	for pid := range strings.FieldsSeq(read(f.PID(), fmt.Sprint("task/", f.PID(), "/children"))) {
		if strings.Contains(read(pid, "environ"), text) {
			commands = append(commands, read(pid, "cmdline"))
		}
	}
	return commands
}
