package chaos

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"irca/internal/meshtest"
)

var soak = flag.Duration("soak", 0, "how long TestResourcesStayFlat runs; 10m samples once a minute")

const (
	soakSamples = 10
	soakCallers = 4 // for each kind of call
	soakPace    = 40 * time.Millisecond
)

// A usage is what a process holds at one moment.
type usage struct{ residentMiB, goroutines, descriptors int }

type watched struct {
	name, admin string
	*meshtest.Process
	samples []usage
}

func TestResourcesStayFlat(t *testing.T) {
	if *soak == 0 {
		t.Skip("give -soak a duration; the test needs /proc")
	}
	gateway, ingress, egress := &watched{name: "gateway"}, &watched{name: "ingress"}, &watched{name: "egress"}
	all := []*watched{gateway, ingress, egress}
	for _, p := range all {
		p.admin = meshtest.FreeAddress(t)
	}
	m := meshtest.Start(t, policy, "--admin-listen", gateway.admin)
	bank := m.Ingress("bank", "--upstream", newCounter(t).URL, "--admin-listen", ingress.admin)
	agent := m.Egress("agent", "--admin-listen", egress.admin)
	gateway.Process, ingress.Process, egress.Process = m.Gateway, bank.Process, agent.Process

	var (
		load                 sync.WaitGroup
		keys, served, failed atomic.Int64
		outage               atomic.Bool
	)
	ctx, stop := context.WithCancel(t.Context())
	defer load.Wait()
	defer stop()
	for kind, call := range map[string]func() meshtest.Answer{
		"scoped read": func() meshtest.Answer { return agent.Call("bank/rates", `{}`) },
		"read":        func() meshtest.Answer { return agent.Call("bank/score", `{}`) },
		"write":       func() meshtest.Answer { return agent.Call("bank/pay", `{}`) },
		"keyed write": func() meshtest.Answer { return agent.CallOnce("bank/pay", `{}`, fmt.Sprint(keys.Add(1))) },
		"search":      func() meshtest.Answer { return agent.Find("pay an invoice") },
	} {
		for range soakCallers {
			load.Go(func() {
				for tick := time.Tick(soakPace); ctx.Err() == nil; <-tick {
					if answer := call(); answer.OK() {
						served.Add(1)
					} else if failed.Add(1); !outage.Load() || kind == "scoped read" {
						t.Errorf("a %s failed: %v", kind, answer)
						return
					}
				}
			})
		}
	}

	interval := *soak / soakSamples
	t.Log("each process: resident MiB, goroutines, file descriptors")
	for i, tick := 1, time.Tick(interval); i <= soakSamples; i++ {
		if i == soakSamples/2 { // frozen rather than killed, so that its figures are of one process
			outage.Store(true)
			gateway.Signal(syscall.SIGSTOP)
			time.Sleep(min(interval, 20*time.Second))
			gateway.Signal(syscall.SIGCONT)
		}
		<-tick
		outage.Store(i == soakSamples/2)
		line := fmt.Appendf(nil, "%6v %7d served %4d refused", time.Duration(i)*interval, served.Load(), failed.Load())
		for _, p := range all {
			u := p.sample(t)
			line = fmt.Appendf(line, " | %s %3d %3d %3d", p.name, u.residentMiB, u.goroutines, u.descriptors)
		}
		t.Log(string(line))
	}
	// The slack allows for pools and caches that are still filling. One goroutine
	// or descriptor leaked in a thousand calls exceeds it in ten minutes.
	for _, p := range all {
		before, after := p.samples[soakSamples/2-2], p.samples[soakSamples-1]
		if after.residentMiB > before.residentMiB+16 || after.goroutines > before.goroutines+64 || after.descriptors > before.descriptors+64 {
			t.Errorf("the %s grew from %+v before the outage to %+v", p.name, before, after)
		}
	}
}

func (p *watched) sample(t *testing.T) (u usage) {
	must := func(_ int, err error) {
		if err != nil {
			t.Fatalf("sample the %s: %v", p.name, err)
		}
	}
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", p.PID()))
	must(0, err)
	var pages int
	must(fmt.Sscan(string(statm), new(int), &pages))
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.PID()))
	must(0, err)
	profile, err := http.Get("http://" + p.admin + "/debug/pprof/goroutine?debug=1")
	must(0, err)
	defer profile.Body.Close()
	must(fmt.Fscanf(profile.Body, "goroutine profile: total %d", &u.goroutines))
	u.residentMiB, u.descriptors = pages*os.Getpagesize()>>20, len(descriptors)
	p.samples = append(p.samples, u)
	return u
}
