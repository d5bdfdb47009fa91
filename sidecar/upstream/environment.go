package upstream

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// minSecret is the length from which a value may be a secret. Hiding shorter ones would garble a log.
const minSecret = 8

// Environment returns the variables of environ that any program needs, and
// those in pass, each a NAME to inherit or a NAME=VALUE to set. The sidecar's
// own IRCA_* variables never get through.
func Environment(environ, pass []string) []string {
	entries := map[string]string{}
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		if isBasic(name) || slices.Contains(pass, name) {
			entries[name] = entry
		}
	}
	for _, entry := range pass {
		if name, _, hasValue := strings.Cut(entry, "="); hasValue {
			entries[name] = entry
		}
	}
	maps.DeleteFunc(entries, func(name, _ string) bool { return strings.HasPrefix(name, "IRCA_") })
	return slices.Sorted(maps.Values(entries))
}

func isBasic(name string) bool {
	basic := []string{"HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER", "VIRTUAL_ENV"}
	return slices.Contains(basic, name) || strings.HasPrefix(name, "LC_")
}

// redactor puts ${NAME} in place of the variables' values, in a line that a server has printed.
func redactor(env []string) *strings.Replacer {
	names := map[string]string{}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); len(line) >= minSecret && !isBasic(name) {
				names[line] = "${" + name + "}"
			}
		}
	}
	var pairs []string
	longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
	for _, secret := range slices.SortedFunc(maps.Keys(names), longestFirst) {
		pairs = append(pairs, secret, names[secret])
	}
	return strings.NewReplacer(pairs...)
}
