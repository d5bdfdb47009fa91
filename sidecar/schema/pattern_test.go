package schema

import (
	"math/rand/v2"
	"regexp"
	"testing"
)

func (g generator) pattern(depth int) string {
	if depth == 0 {
		return g.pick("a", "b", "A", ".", `\d`, `\w`, "[^a]", "é", `\n`, "^", "$", "", `[^\s\S]`, "(?i:k)", "(?s:.)", `\b`, "(?m:$)")
	}
	left, right := g.pattern(depth-1), g.pattern(g.IntN(depth))
	return g.pick(left+right, left+right, "^"+left+"$", "("+left+"|"+right+")", "(?:"+left+")"+g.pick("*", "+", "?", "*?", "{2}", "{1,3}"))
}

func TestMatcherAgreesWithRegexp(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(3, 4))}
	verdicts := map[bool]int{}
	for range 600 {
		re := regexp.MustCompile(g.pattern(3))
		m := newMatcher(re)
		for range 40 {
			var text []byte
			for range g.IntN(6) {
				text = append(text, g.pick("a", "a", "b", "A", "K", "1", "\n", " ", "é")...)
			}
			want := re.Match(text)
			if m.matches(text) != want {
				t.Fatalf("%s on %q: want %t", re, text, want)
			}
			if m.states() != nil {
				verdicts[want]++
			}
		}
	}
	if verdicts[true] < 4000 || verdicts[false] < 4000 {
		t.Fatalf("too few patterns had states: %v", verdicts)
	}
}

func TestAPatternThatIsCostlyToUnfoldIsLeftToRegexp(t *testing.T) {
	if statesOf(`\S{250}`) != nil || statesOf(`^[0-9a-f]{128}$`) == nil {
		t.Error("the budget of steps is wrong")
	}
}

func FuzzMatcher(f *testing.F) {
	f.Add(`^[0-9a-f]{8}-[0-9a-f]{4}$`, "0123abcd-ef45")
	f.Add(`a[ab]{9}$`, "babbbbbbbbb") // past maxStates
	f.Add(`^.{0,999}$`, "")           // past maxInstructions
	f.Fuzz(func(t *testing.T, pattern, text string) {
		if re, err := regexp.Compile(pattern); err == nil && newMatcher(re).matches([]byte(text)) != re.MatchString(text) {
			t.Fatalf("%s on %q: want %t", re, text, re.MatchString(text))
		}
	})
}
