package audit

import (
	"strings"
	"time"

	"irca/internal/wire"
)

// Each pair of caller and reason may have floodBurst records of its own, and
// regains floodRefill in each floodInterval.
const (
	floodBurst    = 200
	floodRefill   = 10
	floodInterval = 10 * time.Second

	// maxFloods is how many pairs are told apart. The rest count as having no caller.
	maxFloods = 4096
)

type floodKey struct {
	caller string
	reason wire.Reason
}

type flood struct {
	spent      int // of the burst
	unrecorded int
}

// Refusal appends r as a Refused record, unless its caller has had too many for
// its reason. Those, and any that cannot be written, are counted, and a record
// with their Count follows within ten seconds of the disk taking it.
func (l *Log) Refusal(r *Record) {
	r.Event = Refused
	key := floodKey{clip(r.Caller, maxField), r.Reason}
	l.floodMu.Lock()
	defer l.floodMu.Unlock()
	if l.floods[key] == nil && len(l.floods) >= maxFloods {
		key.caller = ""
	}
	f := l.floods[key]
	if f == nil {
		f = new(flood)
		l.floods[floodKey{strings.Clone(key.caller), key.reason}] = f // the caller's string may be part of a large one
	}
	if f.spent < floodBurst && l.Append(r) == nil {
		f.spent++
	} else {
		f.unrecorded++
	}
}

func (l *Log) flushFloods() {
	l.floodMu.Lock()
	defer l.floodMu.Unlock()
	for key, f := range l.floods {
		r := Record{Event: Refused, Caller: key.caller, Reason: key.reason, Count: f.unrecorded, Detail: "refusals without a record of their own"}
		if f.unrecorded > 0 && l.Append(&r) == nil {
			f.unrecorded = 0
		}
		f.spent = max(f.spent-floodRefill, 0)
		if *f == (flood{}) {
			delete(l.floods, key)
		}
	}
}
