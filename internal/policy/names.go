package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"unicode"

	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"irca/internal/wire"
)

const (
	maxTrustDomainLength = 255 // the SPIFFE ID standard's limit
	digestPrefix         = "sha256:"
)

// A spelling checks a value and returns the one way to write it.
type spelling func(string) (string, error)

func channelName(s string) (string, error) { return Label(wire.Channel(s)) }

// Label spells the name of a channel, a role or a tenant. What it refuses is
// what a list without its brackets, or a hoped-for glob, would leave in a name.
func Label(s string) (string, error) {
	s = wire.Fold(s)
	switch {
	case s == "" || len(s) > wire.MaxNameLength:
		return "", fmt.Errorf("%.80q must be 1 to %d bytes long; write a name that is", s, wire.MaxNameLength)
	case strings.ContainsAny(s, " ,;"):
		return "", fmt.Errorf("%q has a space, comma or semicolon; write one name as a-b and a list as [a, b]", s)
	case strings.HasSuffix(s, "."):
		return "", fmt.Errorf("%q ends in a period; remove it", s)
	case strings.ContainsAny(s, wildcards):
		return "", fmt.Errorf("%q is a glob, which only the keys under nodes and tools can be; write each name out", s)
	}
	for _, r := range s {
		if !unicode.IsPrint(r) || unicode.Is(unicode.Quotation_Mark, r) || r == '#' {
			return "", fmt.Errorf("%q cannot contain %#U; remove it", s, r)
		}
	}
	return s, nil
}

func trustDomain(s string) (string, error) {
	td, err := spiffeid.TrustDomainFromString(strings.ToLower(s))
	switch {
	case err != nil || len(s) > maxTrustDomainLength:
		return "", fmt.Errorf("%.80q is not a trust domain: use up to %d lower-case letters, digits, '-', '_' or '.', as in bank.example", s, maxTrustDomainLength)
	case td.Name() != s:
		return "", fmt.Errorf("%q must be a bare name in lower case; write %q", s, td.Name())
	}
	return s, nil
}

func definitionDigest(s string) (string, error) {
	digits, ok := strings.CutPrefix(strings.ToLower(s), digestPrefix)
	if sum, err := hex.DecodeString(digits); !ok || err != nil || len(sum) != sha256.Size {
		return "", fmt.Errorf("%.80q is not sha256: and 64 hexadecimal digits; copy the digest from irca pin", s)
	}
	return digestPrefix + digits, nil
}

func verbatim(s string) (string, error) { return s, nil }

func oneOf[T ~string](values ...T) spelling {
	names := make([]string, len(values))
	for i, v := range values {
		names[i] = string(v)
	}
	return func(s string) (string, error) {
		for _, name := range names {
			if strings.EqualFold(s, name) {
				return name, nil
			}
		}
		return "", fmt.Errorf("unknown value %.80q; %s", s, suggest(s, names))
	}
}

func checkNodeGlob(glob string) error {
	sample := strings.Map(func(r rune) rune {
		if strings.ContainsRune(wildcards, r) {
			return 'x'
		}
		return r
	}, glob)
	switch {
	case wire.CheckName(sample) == nil:
		return nil
	case wire.CheckName(strings.ToLower(sample)) == nil:
		return fmt.Errorf("node names are lower case; write %q for %q", strings.ToLower(glob), glob)
	case sample == glob:
		return wire.CheckName(glob)
	}
	return fmt.Errorf("%.80q is not a glob of node names: use up to %d lower-case letters, digits, '-', '_', '.', '*' or '?', starting with a letter, digit or wildcard", glob, wire.MaxNameLength)
}
