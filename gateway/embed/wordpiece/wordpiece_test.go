package wordpiece

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

var tokens = strings.Fields("[UNK] [CLS] [SEP] a b ab cafe café Café un ##a ##b ##able ##ab 東 京 , $ [ ] sep i i\u0307")

func newTokenizer(t testing.TB, normalizer string) *Tokenizer {
	var vocab []string
	for id, token := range tokens {
		vocab = append(vocab, fmt.Sprintf("%q: %d", token, id))
	}
	var spec Spec
	if err := json.Unmarshal(fmt.Appendf(nil, `{
		"added_tokens": [{"id": 2, "content": "[SEP]"}],
		"normalizer": {"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, %s},
		"pre_tokenizer": {"type": "BertPreTokenizer"},
		"model": {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 8, "vocab": {%s}}
	}`, normalizer, strings.Join(vocab, ",")), &spec); err != nil {
		t.Fatal(err)
	}
	tokenizer, err := New(spec, len(tokens))
	if err != nil {
		t.Fatal(err)
	}
	return tokenizer
}

const (
	uncased  = `"lowercase": true`
	cased    = `"lowercase": false`
	accented = `"lowercase": true, "strip_accents": false`
)

var cases = []struct{ normalizer, text, want string }{
	{uncased, "", ""},
	{uncased, "Unable abab", "un ##able ab ##ab"},
	{uncased, "unablex a", "[UNK] a"},
	{uncased, "abababab ababababa", "ab ##ab ##ab ##ab [UNK]"},
	{uncased, "CAFÉ cafe\u0301 İ", "cafe cafe i"},
	{accented, "CAFÉ İ", "café i\u0307"},
	{cased, "Café CAFÉ", "Café [UNK]"},
	{uncased, "a東京b 😀", "a 東 京 b [UNK]"},
	{uncased, "a,$b a€b", "a , $ b [UNK]"},
	{uncased, "a\x00\u200b\xffb\ta\u00a0b", "ab a b"},
	{uncased, "a[SEP]b [sep]", "a [SEP] b [ sep ]"},
	{uncased, "a a a a a a a unable b", "a a a a a a a un"},
}

func TestEncode(t *testing.T) {
	for _, c := range cases {
		var got []string
		for _, id := range newTokenizer(t, c.normalizer).Encode(c.text, 10) {
			got = append(got, tokens[id])
		}
		if want := strings.Fields("[CLS] " + c.want + " [SEP]"); !slices.Equal(got, want) {
			t.Errorf("%q: got %v, want %v", c.text, got, want)
		}
	}
}

// FuzzEncode demands that a limit only cuts the tokens short, and that words are independent.
func FuzzEncode(f *testing.F) {
	for _, c := range cases {
		f.Add(c.text, uint8(3))
	}
	tokenizer := newTokenizer(f, uncased)
	between := func(text string, room int) []int32 {
		ids := tokenizer.Encode(text, room+2)
		return ids[1 : len(ids)-1]
	}
	f.Fuzz(func(t *testing.T, text string, room uint8) {
		all := between(text, 1<<30)
		if got := between(text, int(room)); !slices.Equal(got, all[:min(len(all), int(room))]) {
			t.Errorf("the first %d of %v are given as %v", room, all, got)
		}
		if got := between(text+" "+text, 1<<30); !slices.Equal(got, slices.Repeat(all, 2)) {
			t.Errorf("twice %v is given as %v", all, got)
		}
	})
}
