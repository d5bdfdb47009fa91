package cli

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"irca/internal/strictjson"
)

func TestHiddenCharactersAreShown(t *testing.T) {
	for text, want := range map[string]string{
		"Zürich-東京":       "Zürich-東京",
		"a\u200bb":        `"a\u200bb"`,
		"\u202egnp.exe":   `"\u202egnp.exe"`,
		"a\U000e0041":     `"a\U000e0041"`,
		"a\ufe0f":         `"a\ufe0f"`,
		"a\U000e0100":     `"a\U000e0100"`,
		"\u3164\u2800":    `"\u3164\u2800"`,
		"a\u00a0b":        `"a\u00a0b"`,
		"\x1b[2J\r\u009b": `"\x1b[2J\r\u009b"`,
		`a\u200bb`:        `"a\\u200bb"`,
	} {
		if got := word(text); got != want {
			t.Errorf("%+q is shown as %+q, want %s", text, got, want)
		}
	}
}

func TestJSONKeepsItsMeaningAndHidesNothing(t *testing.T) {
	var all, out strings.Builder
	for r := range rune(0x1000) + 0xe0000 {
		if utf8.ValidRune(r) && (r < 0x10000 || r >= 0xe0000) {
			all.WriteRune(r)
		}
	}
	var back []string
	if err := printJSON(&out, []string{all.String()}); err != nil || json.Unmarshal([]byte(out.String()), &back) != nil || back[0] != all.String() {
		t.Fatalf("the text changed (%v)", err)
	}
	if strings.ContainsFunc(out.String(), func(r rune) bool {
		return r != '\n' && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Variation_Selector)
	}) {
		t.Error("a hidden character was printed")
	}
}

func TestTheDifferenceOfDefinitions(t *testing.T) {
	before, _ := strictjson.Parse([]byte(`{"name":"pay","title":"Pay","inputSchema":{"type":"object","properties":{"amount":{"maximum":9007199254740992}}}}`))
	after, _ := strictjson.Parse([]byte(`{"inputSchema":{"properties":{"amount":{"maximum":9007199254740993},"k\u200by":{"enum":["a\nb"]}},"type":"object"},"name":"p\u0061y"}`))
	var got strings.Builder
	printDifference(&got, before, after, "")
	const want = `    "inputSchema": {
      "properties": {
        "amount": {
  -       "maximum": 9007199254740992
  +       "maximum": 9007199254740993
        }
  +     "k\u200by": {
  +       "enum": [
  +         "a\nb"
  +       ]
  +     }
      }
    }
  - "title": "Pay"
`
	if got.String() != want {
		t.Errorf("got\n%swant\n%s", &got, want)
	}
}
