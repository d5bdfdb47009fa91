package egress

import (
	"context"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"irca/internal/wire"
)

// Users' allow lists and prompts hold these names, so they may never change.
func TestAliasesAreStable(t *testing.T) {
	for c, want := range map[wire.Capability]string{
		{Node: "bank", Name: "fetch_score"}: "bank__fetch_score",
		{Node: "bank", Name: "a__b"}:        "bank__a__b",
		{Node: "bank", Name: "loans.list"}:  "bank__loans_list--73c5b9fbc249",
	} {
		if got := alias(c); got != want {
			t.Errorf("%s: got %s, want %s", c, got, want)
		}
	}
}

func TestAliasesAreValidDistinctAndReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "b", "_", "__", "-", "--", ".", "0123456789ab", strings.Repeat("x", 28), "A", "é", "/", " "}
	name := func(pieces []string) string {
		var b strings.Builder
		for range random.IntN(5) {
			b.WriteString(pieces[random.IntN(len(pieces))])
		}
		return b.String()
	}
	valid, owners := regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`), map[string]wire.Capability{}
	check := func(c wire.Capability) string {
		a := alias(c)
		if owner, taken := owners[a]; !valid.MatchString(a) || taken && owner != c {
			t.Fatalf("%q is called %q, which is not valid or belongs to %q", c, a, owner)
		}
		owners[a] = c
		if read, ok := readAlias(a); ok && read != c || !ok && !strings.Contains(a, aliasHashMark) {
			t.Fatalf("%q is called %q, which reads back as %q (%t)", c, a, read, ok)
		}
		return a
	}
	for range 20_000 {
		c, err := wire.ParseCapability("n" + name(pieces[:9]) + "/" + name(pieces))
		if err != nil {
			continue
		}
		// A server may name a tool after another's alias.
		if imitation, err := wire.ParseCapability(strings.Replace(check(c), aliasJoint, "/", 1)); err == nil {
			check(imitation)
		}
	}
	if len(owners) < 10_000 {
		t.Errorf("only %d names were tried", len(owners))
	}
}

type absentGateway struct{}

func (absentGateway) Post(context.Context, string, any, any) error { return context.DeadlineExceeded }

func TestAFailedListKeepsTheAliasesAndDropsTheVersion(t *testing.T) {
	tools, c := allTools{scopedGateway().egress()}, wire.Capability{Node: "bank", Name: "loans.list"}
	tools.Gateway = absentGateway{}
	tools.lastList.Store(&toolList{version: "1", byAlias: map[string]wire.Capability{alias(c): c}})
	if _, err := tools.current(t.Context()); err == nil {
		t.Fatal("the list did not fail")
	}
	kept := tools.lastList.Load()
	if got, _ := kept.resolve(alias(c)); got != c || kept.version != "" {
		t.Errorf("kept %+v", kept)
	}
}
