// Package check diagnoses a sidecar's set-up. It writes nothing and spends no
// join token, so it can run before that sidecar ever has, or beside it.
package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"irca/internal/hop"
	"irca/sidecar"
)

// A Status is how one check ended.
type Status string

// Only Failed makes a report fail.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Failed  Status = "failed"
	Skipped Status = "skipped" // it does not apply, or needs one that failed
)

// A Result is the outcome of one check.
type Result struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// A Report has a result for every check, always in the same order.
type Report struct {
	OK     bool     `json:"ok"`
	Checks []Result `json:"checks"`
}

// Run runs every check.
func Run(ctx context.Context, config sidecar.Config) Report {
	m, s := &mesh{Config: config}, &server{Config: config}
	report := Report{}
	for _, check := range []struct {
		name string
		run  func(context.Context) Result
	}{
		{"flags", func(context.Context) Result { return flags(config) }},
		{"gateway", m.gateway},
		{"clock", m.clock},
		{"certificate", m.certificate},
		{"channels", m.channels},
		{"upstream", s.upstream},
		{"exposure", s.exposure},
	} {
		result := check.run(ctx)
		result.Name = check.name
		report.Checks = append(report.Checks, result)
	}
	report.OK = !slices.ContainsFunc(report.Checks, func(r Result) bool { return r.Status == Failed })
	return report
}

func flags(config sidecar.Config) Result {
	switch err := config.Validate(); {
	case errors.As(err, new(sidecar.IncompleteError)):
		return warning("irca sidecar would not start with these flags alone").fix("%v", err)
	case err != nil:
		return advised(err, "correct the flags: see `irca sidecar --help`")
	}
	return ok("they fit together")
}

func result(status Status, format string, args ...any) Result {
	return Result{Status: status, Detail: fmt.Sprintf(format, args...)}
}

func ok(format string, args ...any) Result      { return result(OK, format, args...) }
func warning(format string, args ...any) Result { return result(Warning, format, args...) }
func failed(format string, args ...any) Result  { return result(Failed, format, args...) }
func skipped(why string) Result                 { return result(Skipped, "%s", why) }

func (r Result) fix(format string, args ...any) Result {
	r.Fix = fmt.Sprintf(format, args...)
	return r
}

// advised is the failure for an error, with the fix for errors of its kind.
func advised(err error, fix string) Result {
	return failed("%s", strings.TrimPrefix(err.Error(), hop.ErrNotSent.Error()+": ")).fix("%s", fix)
}
