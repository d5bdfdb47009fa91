package chaos

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"irca/internal/meshtest"
)

// A world is a mesh in which each hop between processes of irca goes through a relay.
type world struct {
	*meshtest.Mesh
	t       *testing.T
	random  *rand.Rand
	ingress string // the program that replicas run

	server    *counter
	toGateway *relay
	egresses  []*meshtest.Sidecar
	replicas  []replica
	replaced  []replica
	agents    *agents

	kills  int
	faults map[string]int
}

type replica struct {
	*meshtest.Sidecar
	relay *relay
}

func newWorld(t *testing.T, seed uint64, ingress string) *world {
	w := &world{Mesh: meshtest.Start(t, policy), t: t, random: rand.New(rand.NewPCG(seed, 0)), ingress: ingress, server: newCounter(t), faults: map[string]int{}}
	w.toGateway = newRelay(t, w.Address)
	for range 3 {
		w.replicas = append(w.replicas, w.newReplica())
	}
	for range 2 {
		w.egresses = append(w.egresses, w.Egress("agent", "--gateway", "https://"+w.toGateway.address))
	}
	w.agents = newAgents(seed, w.egresses)
	return w
}

func (w *world) newReplica() replica {
	args, data := w.SidecarArgs("bank")
	r := replica{Sidecar: &meshtest.Sidecar{Node: "bank", Data: data, Address: meshtest.FreeAddress(w.t)}}
	r.relay = newRelay(w.t, r.Address)
	r.Process = meshtest.Spawn(w.t, slices.Concat([]string{w.ingress}, args, []string{
		"--gateway", "https://" + w.toGateway.address, "--listen", r.Address, "--advertise", r.relay.address, "--upstream", w.server.URL,
	})...)
	r.WaitLog(meshtest.SidecarReady)
	return r
}

// A fault harms the world, and returns when every process is ready again.
type fault struct {
	name  string
	times int // in one round
	do    func(*world)
}

// killsPerRound is how often a round of faults uses kill -9.
const killsPerRound = 12

var faults = []fault{
	{"kill an egress", 2, func(w *world) { w.crash(w.anyEgress()) }},
	{"kill an ingress", 2, func(w *world) { w.crash(w.anyReplica().Sidecar) }},
	{"kill the gateway", 2, func(w *world) {
		w.kill(w.Gateway)
		w.StartGateway()
	}},
	{"kill all three", 1, func(w *world) {
		egress, ingress := w.anyEgress(), w.anyReplica()
		w.kill(ingress.Process, w.Gateway, egress.Process)
		ingress.Start()
		egress.Start()
		w.StartGateway()
		ingress.WaitLog(meshtest.SidecarReady)
		egress.WaitLog(meshtest.SidecarReady)
	}},
	{"cut connections to an ingress", 4, func(w *world) { w.anyReplica().relay.cut() }},
	{"cut connections to the gateway", 2, func(w *world) { w.toGateway.cut() }},
	{"cut connections to the server", 1, func(w *world) { w.server.CloseClientConnections() }},
	{"replace a replica", 1, func(w *world) {
		r := w.anyReplica()
		w.kill(r.Process)
		w.replaced = append(w.replaced, *r)
		*r = w.newReplica()
	}},
	{"restore an old ledger", 1, func(w *world) {
		r, backup := w.anyReplica(), w.t.TempDir()
		w.kill(r.Process)
		w.copyLedger(backup, r.Data)
		r.Resume()
		w.awaitWrites(int(w.agents.writes.Load()) + 100)
		w.kill(r.Process)
		w.copyLedger(r.Data, backup)
		r.Resume()
	}},
	{"rotate keys", 1, func(w *world) { w.Operate("rotate") }},
	{"rotate leaked keys", 1, func(w *world) { w.Operate("rotate", "--leaked") }},
}

// run makes at least so many writes, and spreads whole rounds of faults over them.
func (w *world) run(writes, kills int) {
	var plan []fault
	for range (kills + killsPerRound - 1) / killsPerRound {
		for _, f := range faults {
			plan = append(plan, slices.Repeat([]fault{f}, f.times)...)
		}
	}
	w.random.Shuffle(len(plan), func(i, j int) { plan[i], plan[j] = plan[j], plan[i] })

	defer w.agents.start()()
	for i, f := range plan {
		// Some writes start between any two faults, so a mesh that does not recover fails the run.
		w.awaitWrites(max((i+1)*writes/(len(plan)+1), int(w.agents.writes.Load())+2*agentCount))
		f.do(w)
		w.faults[f.name]++
	}
	w.awaitWrites(max(writes, int(w.agents.writes.Load())+2*agentCount))
}

func (w *world) awaitWrites(n int) {
	for started := w.agents.writes.Load(); started < int64(n); started = w.agents.writes.Load() {
		meshtest.Eventually(w.t, "writes go on", func() bool { return w.agents.writes.Load() > started })
	}
}

func (w *world) anyEgress() *meshtest.Sidecar { return w.egresses[w.random.IntN(len(w.egresses))] }
func (w *world) anyReplica() *replica         { return &w.replicas[w.random.IntN(len(w.replicas))] }

func (w *world) kill(processes ...*meshtest.Process) {
	for _, p := range processes {
		if p.Ended() {
			w.t.Fatalf("%v ended by itself", p.Args)
		}
		p.Kill()
		w.kills++
	}
}

func (w *world) crash(s *meshtest.Sidecar) {
	w.kill(s.Process)
	s.Resume()
}

// copyLedger replaces the ledger in one directory with that in another.
func (w *world) copyLedger(to, from string) {
	for _, name := range []string{"ledger.db", "ledger.db-wal"} {
		content, err := os.ReadFile(filepath.Join(from, name))
		if err == nil {
			err = os.WriteFile(filepath.Join(to, name), content, 0o600)
		}
		if err != nil {
			w.t.Fatal(err)
		}
	}
}
