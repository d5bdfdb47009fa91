package cli

import (
	"fmt"
	"io"
	"strings"
	"time"

	"irca/gateway/evidence"
)

// printChain draws calls as a tree, with times counted from origin.
func printChain(w io.Writer, calls []*evidence.Step, origin time.Time, indent, actor string) {
	for i, s := range calls {
		branch, below := "├─ ", "│  "
		if i == len(calls)-1 {
			branch, below = "└─ ", "   "
		}
		fmt.Fprintf(w, "%+9.3fs  %s%s%s -> %s  %s\n", s.Start.Sub(origin).Seconds(), indent, branch, word(s.Caller), word(s.Capability), stepSummary(s, actor))
		printChain(w, s.Calls, origin, indent+below, s.Actor)
	}
}

// stepSummary leaves out an actor that is inherited.
func stepSummary(s *evidence.Step, inherited string) string {
	parts := []string{word(s.Outcome)}
	if s.Outcome == evidence.Refused {
		parts[0] += fmt.Sprintf(" (%s: %s)", word(string(s.Reason)), oneLine(s.Cause, len(s.Cause)))
	} else if s.End.After(s.Start) {
		parts[0] += " in " + s.End.Sub(s.Start).Round(time.Millisecond).String()
	}
	if a := s.Approval; a != nil {
		parts = append(parts, fields("approval", a.ID, "state", string(a.State), "by", a.Operator, "reason", a.Reason))
	}
	if s.Actor != inherited {
		parts = append(parts, fields("actor", s.Actor))
	}
	return strings.Join(strings.Fields(strings.Join(append(parts, fields("id", s.ID)), " ")), " ")
}
