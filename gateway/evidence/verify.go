package evidence

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"irca/internal/ahead"
	"irca/internal/audit"
)

// A Report is what verifying found.
type Report struct {
	OK       bool        `json:"ok"`
	Logs     []LogReport `json:"logs"`
	Problems []string    `json:"problems,omitzero"` // that are not at a place in a log
}

// A LogReport is a summary with its key in hexadecimal, as the log has it.
type LogReport struct {
	audit.Summary
	Key       string `json:"key"`
	CheckedBy string `json:"key_checked_by,omitzero"` // "pin" or "store"
}

// Trust says which key should sign a log. With neither field set, keys are not
// checked. Otherwise a log that neither knows is a problem.
type Trust struct {
	Pins  map[string]string                 // keys in hexadecimal by name; each log must be there
	Store func(name string) ([]byte, error) // nil for a name that it does not know
}

// Verify checks every log.
func (logs Logs) Verify(trust Trust) Report {
	var r Report
	type result struct {
		log     audit.Source
		summary audit.Summary
		err     error
	}
	for found := range ahead.Map(slices.Values(logs), func(log audit.Source) result {
		summary, err := audit.Verify(log.Dir, nil)
		return result{log, summary, err}
	}) {
		log, summary, err, original := found.log, found.summary, found.err, found.log == logs[0]
		if _, isDamage := errors.AsType[*audit.Damage](err); err != nil && !isDamage {
			r.problem("%v", err)
			continue
		}
		if !original && summary.Name != log.Name {
			r.problem("%s holds the log of %q", log.Dir, summary.Name)
		}
		r.add(summary, original, trust)
	}
	return r.finish(trust)
}

// VerifyExport checks every log in an export, and that the export is whole.
func VerifyExport(export io.Reader, trust Trust) Report {
	var r Report
	summaries, err := audit.VerifyExport(export)
	for i, summary := range summaries {
		r.add(summary, i == 0, trust)
	}
	if damage, ok := errors.AsType[*audit.Damage](err); err != nil && (!ok || damage.ExportLine == 0) {
		r.problem("%v", err)
	}
	return r.finish(trust)
}

func (r *Report) problem(format string, args ...any) {
	r.Problems = append(r.Problems, fmt.Sprintf(format, args...))
}

func (r *Report) add(summary audit.Summary, original bool, trust Trust) {
	log := LogReport{Summary: summary, Key: hex.EncodeToString(summary.Key)}
	if original && log.Mirror {
		r.problem("%s is marked as a mirror and should be the original, so its oldest records may have been removed", log.Name)
	}
	switch want, source, err := trust.keyOf(log.Name); {
	case err != nil:
		r.problem("%s: %v", log.Name, err)
	case want != "" && want != log.Key:
		r.problem("%s is signed with the key %s, and the %s has %s", log.Name, log.Key, source, want)
	default:
		log.CheckedBy = source
	}
	r.Logs = append(r.Logs, log)
}

func (t Trust) keyOf(name string) (key, source string, err error) {
	switch {
	case t.Pins[name] != "":
		return t.Pins[name], "pin", nil
	case t.Store == nil && len(t.Pins) == 0:
		return "", "", nil
	case t.Store == nil:
		return "", "", errors.New("no --pin names this log")
	}
	stored, err := t.Store(name)
	if err == nil && stored == nil {
		err = errors.New("the store has no such instance; if it enrolled after a backup that was restored, --pin its key")
	}
	return hex.EncodeToString(stored), "store", err
}

func (r *Report) finish(trust Trust) Report {
	missing := maps.Clone(trust.Pins)
	damaged := false
	for _, log := range r.Logs {
		delete(missing, log.Name)
		damaged = damaged || len(log.Damage) > 0
	}
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		r.problem("%s is pinned, and its log is not here", name)
	}
	r.OK = !damaged && len(r.Problems) == 0
	return *r
}
