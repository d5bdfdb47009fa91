package dotenv

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func read(t *testing.T, text string) ([]string, error) {
	path := filepath.Join(t.TempDir(), ".env")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(path)
}

func TestRead(t *testing.T) {
	for text, want := range map[string][]string{
		"":                                   nil,
		"A=1\nB=\nA=2":                       {"A=1", "B=", "A=2"},
		"\ufeff# note\r\n\r\nA=1\r\nB=2\rC=": {"A=1", "B=2", "C="},
		"\xff\xfeA\x00=\x00\xe9\x00":         {"A=é"},
		"  export A = x y  # note":           {"A=x y"},
		"export=1\nA= # note\nB=#1":          {"export=1", "A=", "B=#1"},
		"A=a#b=c$D${E}\\n":                   {`A=a#b=c$D${E}\n`},
		`A=' # "\n' # note`:                  {`A= # "\n`},
		`A="a\n\"b\" \\n \$ \d"`:             {"A=a\n\"b\" \\n $ \\d"},
		"A=\"one\r\n# two\"\r\nB=it's":       {"A=one\n# two", "B=it's"},
	} {
		if got, err := read(t, text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestErrorsNameTheLineAndNotItsText(t *testing.T) {
	for text, want := range map[string]string{
		"\r\nA=1\r\nsecret\r\n":          "line 3: write NAME=VALUE",
		"A: secret":                      "line 1: write NAME=VALUE",
		"A='a\nb'\nB=\"secret\\\"":       `line 3: the value has no closing "`,
		"A='it's secret'":                "line 1: text follows",
		"A=secret\x00":                   "NUL",
		strings.Repeat("A=1\n", MaxSize): "larger than 1024 KiB",
	} {
		if _, err := read(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

// What parses can be written in double quotes, and reads back the same.
func FuzzParse(f *testing.F) {
	f.Add("export A = 'x' # y\r\nB=\"\\n\\\"\"\nC=z")
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\r", `\r`)
	f.Fuzz(func(t *testing.T, text string) {
		variables, _ := parse(text)
		var written strings.Builder
		for _, variable := range variables {
			name, value, _ := strings.Cut(variable, "=")
			written.WriteString(name + `="` + quote.Replace(value) + "\"\n")
		}
		if again, err := parse(written.String()); err != nil || !slices.Equal(again, variables) {
			t.Errorf("%q became %q, %v", variables, again, err)
		}
	})
}
