package policy

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"irca/internal/wire"
)

// The keys that record_only can name.
const (
	keyWhen     = "when"
	keyApproval = "approval"
	keyRate     = "rate"
	keyInspect  = "inspect"
)

// Limits on what an entry restricts.
const (
	maxRate           = 1_000_000
	maxMessage        = 512 // bytes
	maxFieldPath      = 256 // bytes
	defaultInspection = 2 * time.Second
	maxInspection     = 30 * time.Second
)

// A Source says where a restriction was written.
type Source struct {
	// Rule is its key, such as tools.transfer.when.
	Rule string `json:"rule,omitzero"`
	// Line is 0 in a sidecar. Lines do not travel, or an edit would reach every node below it.
	Line int `json:"line,omitzero"`
	// RecordOnly is set if what it would refuse is to be recorded, and allowed.
	RecordOnly bool `json:"record_only,omitzero"`
}

// A Rate limits the calls of one caller to one capability.
type Rate struct {
	Source
	Calls int
	Per   time.Duration
}

var periods = map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour}

func (r Rate) String() string {
	for unit, period := range periods {
		if period == r.Per {
			return fmt.Sprintf("%d/%s", r.Calls, unit)
		}
	}
	return fmt.Sprintf("%d/%v", r.Calls, r.Per)
}

// MarshalText implements encoding.TextMarshaler.
func (r Rate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Rate) UnmarshalText(text []byte) error {
	count, unit, _ := strings.Cut(string(text), "/")
	calls, err := strconv.Atoi(strings.TrimSpace(count))
	per := periods[strings.ToLower(strings.TrimSpace(unit))]
	if err != nil || calls < 1 || calls > maxRate || per == 0 {
		return fmt.Errorf("%.80q is not a rate; write 1 to %d calls and /s, /m or /h, as in 10/m", text, maxRate)
	}
	r.Calls, r.Per = calls, per
	return nil
}

// An Inspection is a service that has to pass a call's arguments, its results or both.
type Inspection struct {
	Source        `json:"-"`
	URL           string `json:"url"`
	Arguments     bool   `json:"arguments,omitzero"`
	Results       bool   `json:"results,omitzero"`
	TimeoutMillis int64  `json:"timeout_ms"`
}

// Timeout is how long the service may take.
func (i Inspection) Timeout() time.Duration { return time.Duration(i.TimeoutMillis) * time.Millisecond }

func (r *reader) rate(f field) (rate Rate) {
	r.text(f, func(s string) (string, error) { return s, rate.UnmarshalText([]byte(s)) })
	return rate
}

func (r *reader) inspection(inspect field) Inspection {
	in := Inspection{Arguments: true, Results: true, TimeoutMillis: defaultInspection.Milliseconds()}
	fields := r.known(inspect, inspectKeys)
	for _, f := range fields {
		switch f.key {
		case "url":
			in.URL = r.text(f, serviceURL)
		case "send":
			parts := r.set(f, oneOf("arguments", "results"), maxListSize, "the list is empty; name arguments, results or both")
			in.Arguments, in.Results = slices.Contains(parts, "arguments"), slices.Contains(parts, "results")
		case "timeout":
			r.text(f, func(s string) (string, error) {
				timeout, err := time.ParseDuration(s)
				if in.TimeoutMillis = timeout.Milliseconds(); err != nil || in.TimeoutMillis <= 0 || timeout > maxInspection {
					return "", fmt.Errorf("%.80q is not a time of up to %v; write it with a unit, as in 500ms or 2s", s, maxInspection)
				}
				return s, nil
			})
		}
	}
	if index(fields, "url") < 0 {
		r.addf(inspect.line, codeMissing, `inspect: url is missing; write it as in "inspect: {url: https://filter.example/check}"`)
	}
	return in
}

// recordOnly returns which keys of an entry its record_only names.
func (r *reader) recordOnly(f field, entry []field) []string {
	keys := r.set(f, func(key string) (string, error) {
		if key = strings.ToLower(key); !slices.Contains([]string{keyWhen, keyApproval, keyRate, keyInspect}, key) {
			return "", fmt.Errorf("%.80q cannot be relaxed; list any of when, approval, rate and inspect", key)
		}
		return key, nil
	}, maxListSize, "")
	for _, key := range keys {
		if key != "" && index(entry, key) < 0 {
			r.addf(f.line, codeNeeds, "record_only: this entry has no %s; mark a rule in the entry that has it", key)
		}
	}
	return keys
}

func serviceURL(s string) (string, error) {
	switch u, err := url.Parse(s); {
	case strings.HasPrefix(s, "unix:/"):
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return "", errors.New("this is not an HTTP URL; write it as in https://filter.example/check or unix:/run/filter.sock")
	case u.User != nil:
		return "", errors.New("the URL has a user or password; keep secrets out of the policy")
	case u.Scheme == "http" && !strings.EqualFold(u.Hostname(), "localhost") && !net.ParseIP(u.Hostname()).IsLoopback():
		return "", errors.New("plain HTTP goes only to loopback; use https or a unix: socket")
	}
	return s, nil
}

func fieldPath(s string) (string, error) {
	switch {
	case strings.HasPrefix(s, "args."):
		return "", fmt.Errorf("%.80q is written as in a rule; drop the \"args.\"", s)
	case len(s) > maxFieldPath || slices.Contains(strings.Split(s, "."), "") || strings.ContainsAny(s, wildcards+",[]") || !printable(s):
		return "", fmt.Errorf("%.80q does not name an argument; write a list of names or paths, as in [amount, payee.iban]", s)
	}
	return s, nil
}

func sentence(s string) (string, error) {
	if s = strings.Join(strings.Fields(norm.NFC.String(s)), " "); s == "" || len(s) > maxMessage || !printable(s) {
		return "", fmt.Errorf("the text cannot be shown; write 1 to %d bytes of printable text", maxMessage)
	}
	return s, nil
}

func publisherName(s string) (string, error) {
	if s = norm.NFC.String(s); s == "" || len(s) > wire.MaxToolNameLength || !printable(s) {
		return "", fmt.Errorf("%.80q cannot be shown; write 1 to %d bytes of printable text", s, wire.MaxToolNameLength)
	}
	return s, nil
}

func actorName(s string) (string, error) {
	if s == "" || strings.ContainsAny(s, wildcards+",") || !printable(s) {
		return "", fmt.Errorf("%.80q is not one actor; write each name out, and a list as [a, b]", s)
	}
	return foldActor(s), nil
}

// printable allows the joiners, which some scripts and emoji need.
func printable(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) && !unicode.Is(unicode.Join_Control, r) })
}
