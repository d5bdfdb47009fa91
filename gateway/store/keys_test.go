package store

import (
	"strings"
	"testing"
)

func FuzzParseKeys(f *testing.F) {
	key := strings.Repeat("Q", 43) + "="
	for _, seed := range []string{"", key, "# a comment\r\n" + key + " " + key + " # another\n", key[1:], key + "\nshort"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		keys, err := ParseKeys(text)
		if (err == nil) == (len(keys) == 0) || err != nil && len(text) > 100 && strings.Contains(err.Error(), text) {
			t.Errorf("got %d keys, and %v", len(keys), err)
		}
	})
}
