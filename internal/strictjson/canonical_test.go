package strictjson

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func rfc8785(t *testing.T, data []byte) string {
	t.Helper()
	v := jsontext.Value(data).Clone()
	if err := v.Canonicalize(); err != nil {
		t.Fatalf("%q: %v", data, err)
	}
	return string(v)
}

func canonical(t *testing.T, text string) string {
	t.Helper()
	return string(mustParse(t, text).AppendCanonical(nil))
}

func TestCanonical(t *testing.T) {
	for text, want := range map[string]string{
		`[1.0, 1e0, 10E-1, 0.1e+1, -0, -0.0e5]`:     `[1,1,1,1,0,0]`,
		`[9007199254740993, 9007199254740992]`:      `[9007199254740993,9007199254740992]`,
		`[1e20, 1e21, 1e-6, 1e-7, -12.50e-8]`:       `[100000000000000000000,1e+21,0.000001,1e-7,-1.25e-7]`,
		`[0.10000000000000001, 1e400]`:              `[0.10000000000000001,1e+400]`,
		`1234567890123456789012`:                    `1.234567890123456789012e+21`,
		`"\u0041\/\u00e9\u000a\u001F\u007f\u2028<"`: "\"A/é\\n\\u001f\x7f\u2028<\"",
		`{"\uffff":1, "😀":2, "b":3, "\u0061":{}}`:   "{\"a\":{},\"b\":3,\"😀\":2,\"\uffff\":1}",
	} {
		if got := canonical(t, text); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestQuoteReplacesInvalidUTF8(t *testing.T) {
	if got, want := string(Quote("a\xff\"\n")), "\"a\uFFFD\\\"\\n\""; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func randomText(r *rand.Rand) string {
	alphabet := []rune("ab\"\\/<\x00\n\x1f\x7fé\u2028\ud7ff\ue000\uffff😀\U0010ffff")
	text := make([]rune, r.IntN(4))
	for i := range text {
		text[i] = alphabet[r.IntN(len(alphabet))]
	}
	return string(text)
}

// randomValue returns a value whose numbers are shortest float64 literals.
func randomValue(r *rand.Rand, depth int) any {
	switch kind := r.IntN(7); {
	case kind == 0:
		return []any{nil, true, false}[r.IntN(3)]
	case kind == 1:
		return randomText(r)
	case kind == 2:
		finite := r.Uint64N(math.Float64bits(math.Inf(1)))
		return json.Number(strconv.FormatFloat(math.Float64frombits(finite), 'E', -1, 64))
	case kind == 3 || depth == 0:
		f := float64(r.IntN(2001)-1000) * math.Pow10(r.IntN(40)-15)
		return json.Number(strconv.FormatFloat(f, "efg"[r.IntN(3)], -1, 64))
	case kind == 4:
		elements := make([]any, r.IntN(4))
		for i := range elements {
			elements[i] = randomValue(r, depth-1)
		}
		return elements
	default:
		members := map[string]any{}
		for range r.IntN(12) {
			members[randomText(r)] = randomValue(r, depth-1)
		}
		return members
	}
}

func TestCanonicalIsRFC8785ForFloats(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		data, err := json.MarshalIndent(randomValue(r, 3), "", "\t")
		if err != nil {
			t.Fatal(err)
		}
		if got, want := canonical(t, string(data)), rfc8785(t, data); got != want {
			t.Fatalf("%s: got %s, want %s", data, got, want)
		}
		checkAgainstLibraries(t, mustParse(t, string(data)), data)
	}
}

func TestEachNumberHasOneExactForm(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	exact := func(literal string) *big.Rat {
		x, ok := new(big.Rat).SetString(literal)
		if !ok {
			t.Fatalf("%q is not a number", literal)
		}
		return x
	}
	for range 5000 {
		digits := fmt.Sprint(1+r.Uint64N(1<<r.IntN(64)), "", r.Uint64N(1<<r.IntN(64)))
		sign, zeros, exponent := "-"[:r.IntN(2)], r.IntN(5), r.IntN(100)-70
		plain := fmt.Sprintf("%s%se%d", sign, digits, exponent)
		padded := fmt.Sprintf("%s0.%s%s00E%+03d", sign, strings.Repeat("0", zeros), digits, exponent+zeros+len(digits))
		got := canonical(t, plain)
		if other := canonical(t, padded); got != other || exact(got).Cmp(exact(plain)) != 0 {
			t.Fatalf("%s became %s, and %s became %s", plain, got, padded, other)
		}
	}
}

func benchmarkInputs(b *testing.B, run func(*testing.B, []byte)) {
	const large = 4 << 20
	repeat := func(s string) string { return strings.Repeat(s, large/len(s)) }
	var wide strings.Builder
	for i := 0; wide.Len() < large; i++ {
		fmt.Fprintf(&wide, `"%x":0,`, uint32(i)*2654435761)
	}
	for _, input := range []struct{ name, text string }{
		{"small", `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"transfer","arguments":{"to":"ACC-882","amount":120.5,"currency":"EUR"}}}`},
		{"4MiB-string", `"` + repeat("abcd") + `"`},
		{"4MiB-escapes", `"` + repeat(`a \"line\"\n`) + `"`},
		{"4MiB-unicode", `"` + repeat(`\u4f60\u597d, caf\u00e9 `) + `"`},
		{"4MiB-floats", `[` + repeat("0.0123456789,-12.5,1e-7,") + `0]`},
		{"4MiB-zeros", `[` + repeat("0,") + `0]`},
		{"4MiB-records", `[` + repeat(`{"name":"Ada","id":882,"tags":["x"]},`) + `0]`},
		{"4MiB-wide", `{` + wide.String() + `"":0}`},
		{"4MiB-deep", strings.Repeat(`{"b":0,"a":`, MaxDepth-1) + `[` + repeat("0,") + `0]` + strings.Repeat("}", MaxDepth-1)},
	} {
		b.Run(input.name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(input.text)))
			run(b, []byte(input.text))
		})
	}
}

func BenchmarkAppendCanonical(b *testing.B) {
	benchmarkInputs(b, func(b *testing.B, data []byte) {
		v, dst := mustParse(b, string(data)), make([]byte, 0, len(data))
		for b.Loop() {
			v.AppendCanonical(dst)
		}
	})
}
