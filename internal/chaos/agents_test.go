package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"irca/internal/meshtest"
	"irca/internal/wire"
	"irca/sidecar/egress"
)

const (
	agentCount = 32
	maxTries   = 5 // of a key that keeps answering outcome_unknown
)

// agents make numbered writes, and retry them as docs/calls.md says a caller may.
type agents struct {
	seed     uint64
	egresses []string // their URLs
	client   *http.Client

	writes, requests atomic.Int64

	mu           sync.Mutex
	acknowledged map[int][]int          // by write: the effect that each result named
	refused      map[string]wire.Reason // by request
}

func newAgents(seed uint64, egresses []*meshtest.Sidecar) *agents {
	a := &agents{
		seed: seed, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: agentCount}},
		acknowledged: map[int][]int{}, refused: map[string]wire.Reason{},
	}
	for _, e := range egresses {
		a.egresses = append(a.egresses, e.URL(""))
	}
	return a
}

func isKeyed(write int) bool { return write%3 != 0 }

// start makes writes until stop is called, which waits for those under way.
func (a *agents) start() (stop func()) {
	var working sync.WaitGroup
	var stopped atomic.Bool
	for range agentCount {
		working.Go(func() {
			for !stopped.Load() {
				a.work(int(a.writes.Add(1)), &stopped)
			}
		})
	}
	return func() {
		stopped.Store(true)
		working.Wait()
		a.client.CloseIdleConnections()
	}
}

// work makes one write, and now and then repeats another: one that is still
// running, one from around the last fault, or one from long ago.
func (a *agents) work(write int, stopped *atomic.Bool) {
	random := rand.New(rand.NewPCG(a.seed, uint64(write)))
	for doubts := 0; doubts < maxTries && !stopped.Load(); time.Sleep(100 * time.Millisecond) {
		answer := a.send(write, random)
		ranNothing := errors.Is(answer.Err, syscall.ECONNREFUSED) || answer.Refusal() != nil && !answer.Is(wire.OutcomeUnknown)
		if answer.OK() || !ranNothing && !isKeyed(write) {
			break
		}
		if !ranNothing {
			doubts++
		}
	}
	reach := min(write, []int{agentCount, 500, write}[random.IntN(3)])
	if earlier := write - random.IntN(reach); random.IntN(5) == 0 && isKeyed(earlier) {
		a.send(earlier, random)
	}
}

func (a *agents) send(write int, random *rand.Rand) meshtest.Answer {
	arguments := fmt.Sprintf(`{"write":%d}`, write)
	path, call := "/mcp/bank", meshtest.NewCall("pay", arguments)
	switch random.IntN(3) {
	case 0:
		path, call = "/mcp", meshtest.NewCall("call_tool", `{"capability":"bank/pay","arguments":`+arguments+`}`)
	case 1:
		path, call = "/mcp/all", meshtest.NewCall("bank__pay", arguments)
	}
	request := fmt.Sprintf("00-%032x-%016[1]x-00", a.requests.Add(1))
	if call.Header.Set("Traceparent", request); isKeyed(write) {
		call.Header.Set(egress.IdempotencyHeader, strconv.Itoa(write))
	}
	patience := meshtest.Patience
	if random.IntN(50) == 0 {
		patience = time.Duration(random.IntN(40_000)) * time.Microsecond
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	answer := call.Send(ctx, a.client, a.egresses[random.IntN(len(a.egresses))]+path)

	a.mu.Lock()
	defer a.mu.Unlock()
	if answer.OK() {
		named, err := strconv.Atoi(string(answer.Structured().Get("effect").Raw()))
		if err != nil {
			named = -1
		}
		a.acknowledged[write] = append(a.acknowledged[write], named)
	} else if refusal := answer.Refusal(); refusal != nil {
		a.refused[request] = refusal.Reason
	}
	return answer
}
