package dashboard

import (
	"crypto/ed25519"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"irca/gateway/evidence"
	"irca/internal/audit"
	"irca/internal/wire"
)

func atBank(event audit.Event, id string, at time.Time) evidence.Entry {
	return evidence.Entry{Log: "bank.01", Record: audit.Record{Event: event, ID: id, Time: at, Caller: "agent", Capability: "bank/pay", Outcome: "executed"}}
}

func TestQuantilesAreWithinFivePercent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		m, start := newMeter(testNow), testNow.Add(-time.Minute)
		latencies := make([]float64, 1+random.IntN(500))
		for i := range latencies {
			m.count(atBank(audit.Dispatched, strconv.Itoa(i), start), testNow)
		}
		for _, i := range random.Perm(len(latencies)) {
			latencies[i] = math.Pow(10, 5*random.Float64()-1)
			m.count(atBank(audit.Completed, strconv.Itoa(i), start.Add(time.Duration(latencies[i]*1e6))), testNow)
		}
		slices.Sort(latencies)
		total := m.rates(testNow).Total
		for q, got := range map[float64]float64{0.5: total.P50, 0.95: total.P95, 0.99: total.P99} {
			if want := latencies[int(math.Ceil(q*float64(len(latencies))))-1]; math.Abs(got/want-1) > 0.05 {
				t.Fatalf("quantile %v of %d: got %v, want %v", q, len(latencies), got, want)
			}
		}
		if total.Calls != len(latencies) || total.Failed != 0 || m.openCalls+len(m.open) != 0 {
			t.Fatalf("%+v, with %d calls open", total, m.openCalls)
		}
	}
}

func TestASidecarIsBelievedOnlyOfItsOwnNode(t *testing.T) {
	m, e := newMeter(testNow), atBank(audit.Dispatched, "1", testNow)
	e.Log = "bank.other.01"
	if m.count(e, testNow); m.rates(testNow).Total.Calls != 0 {
		t.Error("it counted another node's call")
	}
}

func TestTheMeterIsBoundedAndForgets(t *testing.T) {
	const many = 2 * maxOpen
	m := newMeter(testNow)
	for i := range many {
		e := atBank(audit.Dispatched, strconv.Itoa(i), testNow.Add(time.Duration(i)*time.Hour))
		e.Caller, e.Reason = e.ID, wire.Reason(e.ID)
		m.count(e, testNow)
		e.Event = audit.Refused
		m.count(e, testNow)
	}
	flows, _ := m.flows(testNow)
	r := m.rates(testNow)
	if r.Total.Calls != many || r.Total.Refused != many || len(flows) != maxFlows || r.Reasons.Total != maxReasons || len(m.open) > maxOpen || len(m.steps) != 1 {
		t.Errorf("%+v in %d flows, %d reasons and %d steps, with %d open", r.Total, len(flows), r.Reasons.Total, len(m.steps), len(m.open))
	}
	if m.advance(testNow.Add(history+step), false); len(m.steps)+len(m.minutes) != 0 {
		t.Errorf("it keeps %d steps and %d minutes", len(m.steps), len(m.minutes))
	}
}

// BenchmarkMeter reads and counts the three records of a call, as a gateway with --admin-listen does in the background.
func BenchmarkMeter(b *testing.B) {
	var feed evidence.Feed
	cursor := feed.Read("").Next
	_, key, _ := ed25519.GenerateKey(nil)
	log, err := audit.Open(audit.Config{Dir: b.TempDir(), Name: "bank.01", Key: key, Now: time.Now, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		b.Fatal(err)
	}
	defer log.Close()
	log.Tap(feed.Tap("bank.01"))
	id, digest := wire.NewID(), "sha256:"+wire.NewID()+wire.NewID()
	for _, event := range []audit.Event{audit.Granted, audit.Dispatched, audit.Completed} {
		record := atBank(event, id, testNow).Record
		if event != audit.Completed {
			record.DET, record.ParamsDigest, record.SchemaDigest, record.Channel = id, digest, digest, "finance"
		}
		if err := log.Append(&record); err != nil {
			b.Fatal(err)
		}
	}
	for m, span, now := newMeter(testNow), feed.Read(cursor), time.Now(); b.Loop(); {
		m.read(span, now)
	}
}
