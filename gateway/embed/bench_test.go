package embed

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// openDefault downloads the default model to the user's cache if it is not there.
func openDefault(b *testing.B) Embedder {
	cache, err := os.UserCacheDir()
	if err != nil {
		b.Fatal(err)
	}
	e, err := Open(b.Context(), Config{Kind: Local, CacheDir: filepath.Join(cache, "irca", "models"), HubEndpoint: os.Getenv("HF_ENDPOINT")})
	if err != nil {
		b.Fatal(err)
	}
	return e
}

// sentence returns a text of so many tokens, with [CLS] and [SEP].
func sentence(tokens int) string {
	words := strings.Fields(strings.Repeat("book an appointment with the doctor for a patient tomorrow ", tokens))
	return strings.Join(words[:tokens-2], " ")
}

func BenchmarkOpen(b *testing.B) {
	openDefault(b)
	for b.Loop() {
		openDefault(b)
	}
}

func BenchmarkQuery(b *testing.B) {
	e := openDefault(b)
	for _, tokens := range []int{12, 32, 128, 256} {
		b.Run(fmt.Sprintf("tokens=%d", tokens), func(b *testing.B) {
			text := sentence(tokens)
			for b.Loop() {
				if _, err := e.Query(b.Context(), text); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkPassages embeds a hundred passages of 15 to 114 tokens.
func BenchmarkPassages(b *testing.B) {
	e := openDefault(b)
	texts := make([]string, 100)
	for i := range texts {
		texts[i] = sentence(15 + i)
	}
	for b.Loop() {
		if _, err := e.Passages(b.Context(), texts); err != nil {
			b.Fatal(err)
		}
	}
}
