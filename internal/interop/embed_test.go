//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	"golang.org/x/text/unicode/rangetable"

	"irca/gateway/embed"
	"irca/gateway/embed/wordpiece"
	"irca/internal/pytool"
)

// textsToEmbed returns awkward texts, and seeded mixtures of their words.
func textsToEmbed() []string {
	texts := []string{
		"", " ", "a", "?", "....", "book an appointment", "Schedule a visit with Dr. O'Neil at 9:30am",
		"get_patient_history: Returns a patient's past diagnoses, allergies and prescriptions.",
		"createInvoice(customerId, amount=$1,200.50) -> {\"id\": 7} <b>^~|`</b> https://example.com/a?b=c",
		"Café naïve résumé Ångström İstanbul straße ΟΔΟΣ Ǆ ﬁn e\u0301 Việt Nam",
		"查询东京的天气 明日の予約をキャンセル 예약을 취소하다 ｆｕｌｌ，。", "Привет, мир! مرحبا بالعالم שלום नमस्ते สวัสดี",
		"tab\there\r\nnul\x00bell\a zero\u200bwidth soft\u00adhyphen no\u00a0break\u2028line\u0085next \ufeff\ufffd\ue000",
		"send 😀 to 👩‍👩‍👧 ❤️ now🚀 €5 ±2 ©", strings.Repeat("a", 100), strings.Repeat("é", 101) + " antidisestablishmentarianism",
		"[CLS] [SEP]x[MASK][PAD] [UNK] [sep] [unused1] [SE\u200bP] ##ing", strings.Repeat("the ", 300),
		strings.Repeat("Transfers money between accounts, unaffordably. ", 40),
	}
	words := strings.Fields(strings.Join(texts[:len(texts)-2], " "))
	r := rand.New(rand.NewPCG(1, 2))
	for range 150 {
		var text strings.Builder
		for range 1 + r.IntN(1+r.IntN(40)) {
			text.WriteString(words[r.IntN(len(words))] + []string{" ", " ", " ", "", "_", "\n"}[r.IntN(6)])
		}
		texts = append(texts, text.String())
	}
	return texts
}

// everyCharacter puts each character of Unicode 8 inside a word. Hugging Face's tables
// of categories end there, so it takes later marks and punctuation for letters.
func everyCharacter() (texts []string) {
	const recategorised = "\u166d\u1734\u1885\u1886\ua9bd\U000111c9" // by Unicode since
	var words []string
	rangetable.Visit(rangetable.Assigned("8.0.0"), func(r rune) {
		if !unicode.In(r, unicode.Cs, unicode.Co) && !strings.ContainsRune(recategorised, r) {
			words = append(words, "a"+string(r)+"b")
		}
	})
	for some := range slices.Chunk(words, 32) {
		texts = append(texts, strings.Join(some, " "))
	}
	return texts
}

func TestTheLocalEmbedderAgreesWithTheReference(t *testing.T) {
	t.Parallel()
	texts, characters := textsToEmbed(), everyCharacter()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), pytool.Python(t), "testdata/embed_reference.py")
	cmd.Stdin, cmd.Stderr = strings.NewReader(encode(object{"texts": texts, "characters": characters})), &stderr
	out, err := cmd.Output()
	var reference struct {
		Tokenizer string
		IDs       [][]int32
		Vectors   [][]float32
	}
	if err != nil || json.Unmarshal(out, &reference) != nil {
		t.Fatalf("the reference: %v\n%s", err, &stderr)
	}

	t.Run("token ids", func(t *testing.T) {
		var spec wordpiece.Spec
		if file, err := os.ReadFile(reference.Tokenizer); err != nil || json.Unmarshal(file, &spec) != nil {
			t.Fatalf("%s is unreadable: %v", reference.Tokenizer, err)
		}
		tokenizer, err := wordpiece.New(spec, 30522)
		if err != nil {
			t.Fatal(err)
		}
		for i, text := range slices.Concat(texts, characters) {
			if got := tokenizer.Encode(text, 256); !slices.Equal(got, reference.IDs[i]) {
				t.Errorf("%+q\n got %v\nwant %v", text, got, reference.IDs[i])
			}
		}
	})

	t.Run("vectors", func(t *testing.T) {
		cache := t.TempDir()
		e, err := embed.Open(t.Context(), embed.Config{Kind: embed.Local, CacheDir: cache, HubEndpoint: os.Getenv("HF_ENDPOINT")})
		if err != nil {
			t.Fatal(err)
		}
		folders, _ := filepath.Glob(filepath.Join(cache, embed.DefaultModel, "*"))
		copied, err := embed.Open(t.Context(), embed.Config{Kind: embed.Local, Model: folders[0]})
		if err != nil || copied.Model() != e.Model() {
			t.Fatalf("from a folder, it is not the model %s; error %v", e.Model(), err)
		}
		vectors, err := e.Passages(t.Context(), texts)
		if err != nil {
			t.Fatal(err)
		}
		var least, sum float32 = 1, 0
		for i, v := range vectors {
			var cosine float32
			for j, x := range reference.Vectors[i] {
				cosine += x * v[j]
			}
			if cosine < 0.99 || cosine > 1.0001 {
				t.Errorf("%q: cosine %.4f", texts[i], cosine)
			}
			least, sum = min(least, cosine), sum+cosine
		}
		t.Logf("cosine over %d texts: least %.4f, mean %.4f", len(texts), least, sum/float32(len(texts)))
	})
}

func TestTheArmKernelsAgreeWithPlainGo(t *testing.T) {
	t.Parallel()
	for processor, fastest := range map[string]string{"neoverse-n1": "neondot", "cortex-a72": "neon"} {
		out := run(t, "../..", "env", "GOOS=linux", "GOARCH=arm64", "CGO_ENABLED=0",
			"go", "test", "-v", "-count=1", "-exec", "qemu-aarch64 -cpu "+processor, "./gateway/embed/kernel")
		if !strings.Contains(out, "--- PASS: TestLinear/"+fastest+" ") {
			t.Errorf("%s did not run the %s kernels:\n%s", processor, fastest, out)
		}
	}
}
