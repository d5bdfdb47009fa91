package clientconfig

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/text/unicode/norm"

	"irca/internal/wire"
)

const hashDigits = 6

var (
	accents    = regexp.MustCompile(`\p{Mn}`)
	separators = regexp.MustCompile(`[^a-z0-9]+`)
)

// nameNodes gives each server its node. A valid name stays. Any other is
// simplified, and ends in a hash of itself if that leaves nothing or is shared.
// Entries that do not run count too, so that switching one on renames no other.
func nameNodes(servers []Server, reserved []string) error {
	claims, taken := map[string]int{}, map[string]bool{}
	for _, name := range reserved {
		claims[name], taken[name] = 1, true
	}
	for _, s := range servers {
		claims[Simplify(s.Name)]++
	}
	for i, s := range servers {
		node := Simplify(s.Name)
		if node == "" || claims[node] > 1 && (node != s.Name || taken[node]) {
			sum := sha256.Sum256([]byte(s.Name))
			node = fmt.Sprintf("%.*s-%x", wire.MaxNameLength-1-hashDigits, cmp.Or(node, "server"), sum[:hashDigits/2])
		}
		if taken[node] {
			return fmt.Errorf("the server %.80q and another would both be called %s: rename one", s.Name, node)
		}
		servers[i].Node, taken[node] = node, true
	}
	return nil
}

// Simplify returns the nearest valid node name, or "" if there is none.
func Simplify(name string) string {
	if wire.CheckName(name) == nil {
		return name
	}
	name = strings.ToLower(accents.ReplaceAllString(norm.NFKD.String(name), ""))
	name = strings.Trim(separators.ReplaceAllString(name, "-"), "-")
	return name[:min(len(name), wire.MaxNameLength)]
}
