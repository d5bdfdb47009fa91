package search

import (
	"strings"
	"testing"
)

func TestWords(t *testing.T) {
	for text, want := range map[string]string{
		"getHTTPStatus2xx":          "gethttpstatus get http status 2 xx",
		"listURLs.by_user-ID":       "listurls list urls by user id",
		"GitHub":                    "github git hub",
		"Pediatría pediatri\u0301a": "pediatria pediatria",
		"Straße ＡＰＩ":                "strasse api",
		"查天气API":                    "查 天 查天 气 天气 api",
		"データ":                       "デー ータ",
		"날씨를":                       "날씨 씨를",
		"मौसम ☀️ \xff":              "मौसम",
	} {
		if got := strings.Join(words(text), " "); got != want {
			t.Errorf("words(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestStem(t *testing.T) {
	seen := make(map[string]string)
	for _, family := range []string{
		"query queries queried querying", "rate rates rated rating", "stop stops stopped",
		"address addresses", "status statuses", "search searches", "ping pings", "pin pinned",
	} {
		forms := strings.Fields(family)
		root := stem(forms[0])
		if other, ok := seen[root]; ok {
			t.Errorf("%q and %q share a stem", family, other)
		}
		seen[root] = family
		for _, form := range forms {
			if stem(form) != root {
				t.Errorf("stem(%q) = %q, want %q", form, stem(form), root)
			}
		}
	}
}
