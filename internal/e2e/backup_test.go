package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"irca/internal/meshtest"
	"irca/internal/wire"
)

func mustFailWith(t *testing.T, want string, args ...string) {
	t.Helper()
	if r := meshtest.Run(t, args...); r.Code != 1 || !strings.Contains(r.Err, want) {
		t.Fatalf("irca %s: got %+v, want an error with %q", strings.Join(args, " "), r, want)
	}
}

func mustDo(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestARestoreUndoesNoRevocationAndRevivesNoToken(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	agent, clerk, direct := b.Egress("agent"), b.Enrol("clerk"), b.Enrol("agent")
	token := b.JoinToken("agent")
	backup := filepath.Join(t.TempDir(), "backup")
	b.Operate("backup", backup)
	mustFailWith(t, "exists", "backup", backup, "--data", b.Data)

	b.Egress("agent", "--join", token).Stop()
	b.Operate("revoke", "capability", "bank/score")
	b.Operate("revoke", "node", "clerk")
	b.Operate("unrevoke", "node", "clerk")
	unspent := direct.Permit("bank", "note", `{}`)
	first := agent.CallOnce("bank/note", `{}`, "key").MustBeOK(t)

	mustFailWith(t, "stop the gateway", "restore", backup, "--data", b.Data)
	b.Gateway.Kill()
	mustFailWith(t, "not a file from `irca backup`", "restore", b.PolicyFile, "--data", b.Data)
	b.Operate("restore", backup)
	b.StartGateway()

	meshtest.Eventually(t, "the mesh works again", func() bool { return agent.Call("bank/rates", `{}`).OK() && agent.Call("bank/note", `{}`).OK() })
	agent.Call("bank/score", `{}`).MustBe(t, wire.Revoked)
	if err := clerk.Enrol(t.Context()); !wire.IsRefusal(err, wire.Revoked) {
		t.Errorf("the retired key renews: %v", err)
	}
	args, _ := b.SidecarArgs("agent")
	mustFailWith(t, "join token", append(args, "--join", token, "--egress", "127.0.0.1:0")...)
	b.Enrol("agent").Present(unspent).MustBe(t, wire.DETInvalid)
	if again := agent.CallOnce("bank/note", `{}`, "key").MustBeOK(t); string(again.Structured().Raw()) != string(first.Structured().Raw()) {
		t.Errorf("the key ran again: %v", again)
	}
	if rollback := b.Status().Rollback; rollback != "" {
		t.Errorf("a proper restore raised the alarm: %s", rollback)
	}
}

func TestARestoreOnANewDiskAsksForTheRevocations(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	safe := t.TempDir()
	backup, revocations := filepath.Join(safe, "backup"), filepath.Join(safe, "revocations.json")
	b.Operate("backup", backup)
	b.Operate("revoke", "role", "lender")
	b.Gateway.Kill()
	mustDo(t, os.Rename(filepath.Join(b.Data, "revocations.json"), revocations))

	for _, tt := range []struct {
		flags   []string
		want    string
		revoked int
	}{
		{[]string{"--revocations", revocations}, "1 denials in force", 1},
		{[]string{"--lose-revocations"}, "are undone", 0},
	} {
		mustDo(t, os.RemoveAll(b.Data))
		mustFailWith(t, "would be undone", "restore", backup, "--data", b.Data)
		if out := b.Operate(append([]string{"restore", backup}, tt.flags...)...); !strings.Contains(out, tt.want) {
			t.Errorf("restore %v printed %q", tt.flags, out)
		}
		if _, err := os.Stat(filepath.Join(b.Data, "revocations.json")); err != nil {
			t.Errorf("after restore %v, nothing would show an old store: %v", tt.flags, err)
		}
		b.StartGateway()
		if got := b.Status().Revoked; len(got) != tt.revoked {
			t.Errorf("after restore %v, %v is revoked", tt.flags, got)
		}
		b.Gateway.Stop()
	}
}

func TestARollbackByHandIsNotQuiet(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	b.Gateway.Stop()
	snapshot, store := filepath.Join(t.TempDir(), "snapshot"), filepath.Join(b.Data, "gateway.db")
	mustDo(t, os.CopyFS(snapshot, os.DirFS(b.Data)))
	b.StartGateway()
	b.Operate("revoke", "role", "lender", "--wait")
	b.Gateway.Stop()

	mustDo(t, os.Remove(store))
	mustFailWith(t, "has lost its store", b.Gateway.Args[1:]...)
	old, err := os.ReadFile(filepath.Join(snapshot, "gateway.db"))
	mustDo(t, err)
	mustDo(t, os.WriteFile(store, old, 0o600))
	mustFailWith(t, "irca restore "+store, b.Gateway.Args[1:]...)

	// With the whole directory rolled back, only the sidecars can tell.
	mustDo(t, os.RemoveAll(b.Data))
	mustDo(t, os.Rename(snapshot, b.Data))
	b.StartGateway()
	b.Gateway.WaitLog("the store seems to be an old copy")
	if status := b.Operate("status"); !strings.Contains(status, "later revocations are undone") {
		t.Errorf("status does not warn:\n%s", status)
	}
}

func TestAKeyFromAfterTheBackupDoesNotRunAtAnotherReplica(t *testing.T) {
	t.Parallel()
	b := startBank(t)
	agent, spare := b.Egress("agent"), b.Ingress("bank", "--upstream", b.server.URL)
	spare.Stop()
	backup := filepath.Join(t.TempDir(), "backup")
	b.Operate("backup", backup)
	agent.CallOnce("bank/note", `{}`, "key").MustBeOK(t)

	b.ingress.Stop()
	b.Gateway.Kill()
	b.Operate("restore", backup)
	b.StartGateway()
	spare.Resume()
	meshtest.Eventually(t, "the mesh works again", func() bool { return agent.Call("bank/score", `{}`).OK() })
	before := len(b.server.Calls())
	agent.CallOnce("bank/note", `{}`, "key").MustBe(t, wire.OutcomeUnknown)
	b.ingress.Resume()
	agent.CallOnce("bank/note", `{}`, "key").MustBeOK(t)
	if len(b.server.Calls()) != before {
		t.Error("the key ran again")
	}
}
