package upstream

import (
	"maps"
	"slices"
	"strings"
)

// Environment returns the variables of environ that any program needs, and
// those in pass, each a NAME to inherit or a NAME=VALUE to set. The sidecar's
// own IRCA_* variables never get through.
func Environment(environ, pass []string) []string {
	basic := []string{"HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER", "VIRTUAL_ENV"}
	entries := map[string]string{}
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		if slices.Contains(basic, name) || strings.HasPrefix(name, "LC_") || slices.Contains(pass, name) {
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
