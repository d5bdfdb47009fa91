package det

import (
	"strings"
	"testing"
)

func TestSalt(t *testing.T) {
	salt := NewSalt()
	if got := must(ParseSalt(salt.String())); got != salt || salt == NewSalt() {
		t.Errorf("%v came back as %v, or was drawn twice", salt, got)
	}
	stem := strings.Repeat("A", 20)
	for _, text := range []string{"", stem, stem + "AAAA", stem + "AA==", stem + "AB", stem + "+A", stem + "\r\n", stem + "AA\n"} {
		if _, err := ParseSalt(text); err == nil {
			t.Errorf("accepted %q", text)
		}
	}
}

func BenchmarkDigest(b *testing.B) {
	const record, large = `{"to":"ACC-882","amount":120.5,"currency":"EUR"}`, 4 << 20
	for _, c := range []struct{ name, arguments string }{
		{"small", record},
		{"4MiB-string", `{"text":"` + strings.Repeat("x", large) + `"}`},
		{"4MiB-records", `{"rows":[` + strings.Repeat(record+",", large/len(record)) + `0]}`},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			params := parse(`{"name":"transfer","arguments":` + c.arguments + `,"_meta":{"progressToken":1}}`)
			for b.Loop() {
				Digest(Salt{}, Canonical("tools/call", params))
			}
		})
	}
}
