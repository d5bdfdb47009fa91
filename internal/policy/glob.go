package policy

import (
	"strings"
	"unicode/utf8"
)

const wildcards = "*?"

// match reports whether glob matches all of name. A '*' stands for any run of
// characters and a '?' for any one. Unlike in path.Match nothing else is
// special, because a tool's name may hold '/', '[' or '\'.
func match(glob, name string) bool {
	// Only the latest star ever has to take more, so time is at most the
	// product of the two lengths.
	var starGlob, starName string
	starred := false
	for name != "" {
		_, size := utf8.DecodeRuneInString(name)
		switch {
		case strings.HasPrefix(glob, "*"):
			glob = glob[1:]
			starGlob, starName, starred = glob, name, true
		case strings.HasPrefix(glob, "?"):
			glob, name = glob[1:], name[size:]
		case strings.HasPrefix(glob, name[:size]):
			glob, name = glob[size:], name[size:]
		case starred:
			_, size = utf8.DecodeRuneInString(starName)
			starName = starName[size:]
			glob, name = starGlob, starName
		default:
			return false
		}
	}
	return strings.TrimLeft(glob, "*") == ""
}

// literalPrefix returns the text before the first wildcard of glob.
func literalPrefix(glob string) string {
	if i := strings.IndexAny(glob, wildcards); i >= 0 {
		return glob[:i]
	}
	return glob
}
