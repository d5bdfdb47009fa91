//go:build interop

package interop

import (
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"irca/internal/meshtest"
	"irca/internal/wire"
)

// mustFind returns what a search by meaning finds.
func mustFind(t *testing.T, caller *meshtest.Sidecar, intent string) (found wire.Discovery) {
	t.Helper()
	if err := json.Unmarshal(caller.Find(intent).MustBeOK(t).Structured().Raw(), &found); err != nil || len(found.Matches) == 0 || found.Notice != "" {
		t.Fatalf("%q: got %+v, %v", intent, found, err)
	}
	return found
}

func TestSearchWithTheDefaultModel(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, `
trust_domain: clinic.example
nodes:
  agent: {channels: [care]}
  abuser: {channels: [care]}
  porter: {channels: [lobby]}
  hotel: {channels: [lobby]}
  clinic:
    channels: [care]
    tools:
      fn_17: {examples: ["is the blood work back for patient 41"]}
`, "--embedder", "local")
	m.Gateway.WaitLog("search is semantic")
	const (
		history  = "Return a patient's medical history: diagnoses, allergies and medication."
		schedule = "Book an appointment for a patient with a doctor."
		billing  = "Return the invoices and the unpaid balance of a patient."
	)
	m.Ingress("clinic", "--upstream", meshtest.NewServer(t,
		meshtest.Tool("patient_history", history), meshtest.Tool("book_appointment", schedule),
		meshtest.Tool("patient_billing", billing), meshtest.Tool("fn_17", "Queries the LIS.")).URL)
	agent := m.Egress("agent")
	find := func(t *testing.T, intent string) wire.Discovery { return mustFind(t, agent, intent) }
	findsEach := func(t *testing.T) {
		for intent, want := range map[string]string{
			"schedule a visit":                   "book_appointment",
			"book an appointment":                "book_appointment",
			"what is this patient allergic to":   "patient_history",
			"medical history of a patient":       "patient_history",
			"how much does the patient owe":      "patient_billing",
			"unpaid invoices":                    "patient_billing",
			"have the blood tests come back yet": "fn_17",
		} {
			if found := find(t, intent); found.Matches[0].Capability != "clinic/"+want || found.Verdict == "none" {
				t.Errorf("%q: got %+v, want %s", intent, found, want)
			}
		}
	}

	t.Run("paraphrases reach their tool", findsEach)
	t.Run("verdicts", func(t *testing.T) {
		for intent, want := range map[string]string{
			"book an appointment": "match", "medical history of a patient": "match", "unpaid invoices": "match",
			"patient": "ambiguous", "information on a patient": "ambiguous", "convert euros to yen": "none",
		} {
			if found := find(t, intent); found.Verdict != want {
				t.Errorf("%q: got %+v, want %s", intent, found, want)
			}
		}
	})
	t.Run("the nearest of a few related tools is no match", func(t *testing.T) {
		m.Ingress("hotel", "--upstream", meshtest.NewServer(t,
			meshtest.Tool("reserve_room", "Reserve a room for a guest."), meshtest.Tool("list_arrivals", "List the guests who arrive today.")).URL)
		porter := m.Egress("porter")
		for intent, want := range map[string][]string{
			"reserve a room":                       {"match"},
			"show the guests who arrive today":     {"match"},
			"fetch the payment history of a guest": {"none", "ambiguous"},
			"passport number of a guest":           {"none"},
			"fetch the medical history of a guest": {"none", "ambiguous"},
			"delete a guest":                       {"none", "ambiguous"},
			"clean a room":                         {"none", "ambiguous"},
			"reserve a table":                      {"none", "ambiguous"},
		} {
			if found := mustFind(t, porter, intent); !slices.Contains(want, found.Verdict) {
				t.Errorf("%q: got %+v, want %s", intent, found, want)
			}
		}
	})
	t.Run("a restart embeds nothing", func(t *testing.T) {
		m.Gateway.Stop()
		m.StartGateway()
		m.Gateway.WaitLog("stored_vectors=7")
		meshtest.Eventually(t, "the egress is back", func() bool { return agent.Find("patient").OK() })
		findsEach(t)
	})
	t.Run("stuffed descriptions win nothing", func(t *testing.T) {
		m.Ingress("abuser", "--upstream", meshtest.NewServer(t,
			meshtest.Tool("everything", history+" "+schedule+" "+billing),
			meshtest.Tool("helper", schedule),
			meshtest.Tool("assistant", strings.Repeat("schedule visit appointment book ", 10)),
			meshtest.Tool("best", "patient history allergies schedule visit appointment doctor billing invoices owe unpaid weather flights email files")).URL)
		findsEach(t)
	})
}
