// Package e2e drives the built binary as separate processes.
package e2e

import (
	"testing"

	"irca/internal/meshtest"
)

func TestMain(m *testing.M) { meshtest.Main(m) }

const bankPolicy = `
trust_domain: bank.example
nodes:
  agent:
    channels: [finance]
    roles: [lender]
  clerk:
    channels: [finance]
  auditor:
    channels: [audit]
  bank:
    channels: [finance]
    tools:
      score: {effect: read}
      rates: {effect: read, binding: scoped}
      transfer: {effect: critical, roles: [lender]}
      export: {channels: [audit]}
`

// A bank is the mesh that most tests start from: one server behind one ingress.
// Its tool "note" is a plain write.
type bank struct {
	*meshtest.Mesh
	server  *meshtest.Server
	ingress *meshtest.Sidecar
}

func bankTools() []string {
	return []string{
		meshtest.Tool("score", "Fetch the credit score of a customer"),
		meshtest.Tool("rates", "Search interest rates for loans"),
		meshtest.Tool("note", "Add a note to a file"),
		meshtest.Tool("transfer", "Transfer money to an account"),
		meshtest.Tool("export", "Export all records"),
	}
}

func startBank(t *testing.T, gatewayFlags ...string) bank {
	t.Helper()
	b := bank{Mesh: meshtest.Start(t, bankPolicy, gatewayFlags...), server: meshtest.NewServer(t, bankTools()...)}
	b.ingress = b.Ingress("bank", "--upstream", b.server.URL)
	return b
}
