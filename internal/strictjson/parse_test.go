package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

func mustParse(t testing.TB, text string) Value {
	t.Helper()
	v, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("Parse(%.80q): %v", text, err)
	}
	return v
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

var refused = []struct {
	text, want string
	limit      bool
}{
	{"", "byte 0: the text is empty", false},
	{" \n", "the text is empty", false},
	{"\uFEFF{}", "byte 0: byte order mark", false},
	{`{"secret":1,"secret":2}`, "byte 12: duplicate", false},
	{`{"secret":{"a":1,"\u0061":2}}`, "byte 17: duplicate", false},
	{"[\"\xff\"]", "byte 2: invalid UTF-8", false},
	{"\"\xed\xa0\x80\"", "byte 1: invalid UTF-8", false},
	{`"\ud800 and more"`, "byte 1: invalid surrogate pair", false},
	{`{"\udc00 and more":1}`, "byte 2: invalid surrogate pair", false},
	{`{} {}`, "byte 3: data after", false},
	{"1\x00", "byte 1: data after", false},
	{`01`, "byte 1: data after", false},
	{`[1,]`, "invalid character", false},
	{`{"a":`, "unexpected EOF", false},
	{`]`, "byte 0: invalid character", false},
	{`NaN`, "byte 0: invalid character", false},
	{nested(MaxDepth + 1), "byte 128: limit exceeded", true},
	{"[1, " + strings.Repeat("9", MaxNumberLength+1) + "]", "byte 4: limit exceeded", true},
	{`1e1000`, "exponent", true},
	{`{"a":0E-1000}`, "byte 5: limit exceeded", true},
	{`1e18446744073709551617`, "exponent", true},
	{`1e-18446744073709551617`, "exponent", true},
}

func TestParseRefuses(t *testing.T) {
	for _, c := range refused {
		v, err := Parse([]byte(c.text))
		if err == nil || v.Exists() {
			t.Errorf("Parse(%.40q) succeeded", c.text)
			continue
		}
		if !strings.Contains(err.Error(), c.want) || errors.Is(err, ErrLimit) != c.limit || strings.Contains(err.Error(), "secret") {
			t.Errorf("Parse(%.40q) = %q, want %q (limit: %t)", c.text, err, c.want, c.limit)
		}
	}
}

func TestParseAcceptsTheLimits(t *testing.T) {
	for _, text := range []string{nested(MaxDepth), strings.Repeat("9", MaxNumberLength), "1e999", "1e-999", "1e+00000000000000000000001"} {
		if got := mustParse(t, text).Raw(); string(got) != text {
			t.Errorf("Raw() = %.40q, want %.40q", got, text)
		}
	}
}

func TestIndexIsASmallMultipleOfTheText(t *testing.T) {
	for _, element := range []string{`0`, `""`, `[]`, `{"":""}`, `"[[[[[[[[{{{{"`, nested(MaxDepth - 1)} {
		text := "[" + strings.Repeat(element+",", 1000) + "0]"
		if size := 8 * cap(mustParse(t, text).doc.extents); size > 4*len(text) {
			t.Errorf("%.20s: %d bytes of index for %d of text", element, size, len(text))
		}
	}
}

// checkAgainstLibraries compares the reading of a valid text with that of
// encoding/json, before and after it is made canonical.
func checkAgainstLibraries(t *testing.T, v Value, data []byte) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var want any
	if err := decoder.Decode(&want); err != nil || !reflect.DeepEqual(v.Any(), want) {
		t.Fatalf("%q: read as %#v; encoding/json has %#v, %v", data, v.Any(), want, err)
	}

	canonical := v.AppendCanonical(nil)
	if got, want := rfc8785(t, canonical), rfc8785(t, data); got != want {
		t.Fatalf("%q: the canonical form means %s, want %s", data, got, want)
	}
	// Only in its numbers may it differ from the library's.
	if spelt := jsontext.Value(slices.Clone(canonical)); spelt.Canonicalize(jsontext.CanonicalizeRawInts(false), jsontext.CanonicalizeRawFloats(false)) != nil || !bytes.Equal(spelt, canonical) {
		t.Fatalf("%q: the canonical form is %s, want %s", data, canonical, spelt)
	}
	if again, err := Parse(canonical); err == nil && !bytes.Equal(again.AppendCanonical(nil), canonical) {
		t.Fatalf("%q: %s is not a fixed point", data, canonical)
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range refused {
		f.Add([]byte(c.text))
	}
	f.Add([]byte(` {"b" : [1.50, -0, true, null, {}], "\u0061": "\ud83d\ude00\n", "": [[], "]"]} `))
	f.Fuzz(checkAgainstJSONText)
}

func checkAgainstJSONText(t *testing.T, data []byte) {
	v, err := Parse(data)
	if valid := jsontext.Value(data).IsValid(); valid != (err == nil) && !errors.Is(err, ErrLimit) {
		t.Fatalf("%q: error %v, but jsontext says valid is %t", data, err, valid)
	}
	if err == nil {
		checkAgainstLibraries(t, v, data)
	} else if errors.Unwrap(err) == nil {
		t.Fatalf("%q: the error has no cause", data)
	}
}

func BenchmarkParse(b *testing.B) {
	benchmarkInputs(b, func(b *testing.B, data []byte) {
		for b.Loop() {
			if _, err := Parse(data); err != nil {
				b.Fatal(err)
			}
		}
	})
}

// TestDamagedTextsGetTheLibrarysVerdict changes, drops and cuts at each byte of texts that use the whole grammar.
func TestDamagedTextsGetTheLibrarysVerdict(t *testing.T) {
	for _, text := range []string{
		` {"b" : [1.50, -0, 10e+2, 0.0000001, true, false, null, {}], "a":"x", "c": [[], "]"]} `,
		`["\ud83d\ude00\n\/\u001f\u0022\u000A", "long enough for whole words: é, \\ and \"", -1E-2]`,
		`{"\u0061":0,"b":1,"abc":2,"aac":3,"prefixed-1":4,"prefixed-0":5,"":6,"\ue000":7,"😀":8}`,
	} {
		for i := range len(text) {
			checkAgainstJSONText(t, []byte(text[:i]))
			checkAgainstJSONText(t, []byte(text[:i]+text[i+1:]))
			for _, c := range []byte("\x00\x1f\t !\"#+,-./019:@AEFG[\\]`abdefgu{}\x7f\x80\xa2\xdc\xff") {
				checkAgainstJSONText(t, []byte(text[:i]+string([]byte{c})+text[i+1:]))
			}
		}
	}
}

func TestDuplicatesAmongManyNames(t *testing.T) {
	for n := 1; n < 300; n++ {
		var members strings.Builder
		for i := range n {
			fmt.Fprintf(&members, `"k%d":0,`, i)
		}
		for _, last := range []string{"k", "k0", fmt.Sprint(`\u006b`, n/2)} {
			if _, err := Parse([]byte(`{` + members.String() + `"` + last + `":0}`)); (err == nil) != (last == "k") {
				t.Fatalf("%s after %d names: %v", last, n, err)
			}
		}
	}
}
