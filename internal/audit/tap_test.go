package audit

import (
	"testing"
	"time"
)

func FuzzAnOutlineAgreesWithItsRecord(f *testing.F) {
	for _, text := range []string{"", "bank/pay", `a"b\`, `","caller":"x","channel":"y`, `channel":`, "outcome", "é\n\xff"} {
		f.Add(text, "plain")
		f.Add("", text)
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		for _, event := range []Event{Dispatched, Completed} {
			written := Record{Seq: 1, Time: time.Unix(1, 2), Event: event, ID: a, Caller: a, Instance: b, Capability: b, TraceID: b, Purpose: b, Detail: b}
			if written.Channel = a; event == Completed {
				written.Channel, written.Outcome = "", a
			}
			line := appendEnd(written.appendBody(nil), origin())
			r, _ := Filter{}.Selector()(line)
			want := Record{Time: r.Time, Event: event, ID: r.ID, Caller: r.Caller, Capability: r.Capability, Channel: r.Channel, Outcome: r.Outcome}
			if got, ok := Outline(line); !ok || got != want {
				t.Errorf("of %s got %+v", line, got)
			}
		}
	})
}
