package upstream

import (
	"bytes"
	"testing"

	"irca/internal/strictjson"
)

// FuzzScan checks the lenient reader against the strict one, and that splicing
// changes the id and nothing else.
func FuzzScan(f *testing.F) {
	for _, seed := range []string{
		filled(done, `"a"`), filled(progress, ""), initialize, "banner", `{"id":1,"result":[`,
		"{\"error\" :\r\n{\"code\":1, \"id\":2},\n\"\\u0069d\": 3 }",
		`{"id":1,"result":{"_meta":{"` + subscriptionKey + `":1}}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		m, ok := scan(line)
		k := &call{child: &child{}, id: []byte(`"id"`), token: []byte(`"token"`)}
		if bytes.ContainsAny(k.render(nil, m), "\r\n") {
			t.Fatal("a line break would split the event")
		}
		before, err := strictjson.Parse(line)
		if err != nil {
			return
		}
		id := before.Get("id")
		if !bytes.Equal(m.at(m.id), id.Raw()) || !ok && id.Exists() && before.Get("result").Exists() {
			t.Fatalf("id %s, ok %t; want %s", m.at(m.id), ok, id.Raw())
		}
		after := must(strictjson.Parse(appendLine(nil, line, edit{m.id, k.id})))
		for name, v := range before.Members() {
			want := keyOf(v.Raw())
			if name == "id" {
				want = `"id"`
			}
			equal(t, keyOf(after.Get(name).Raw()), want)
		}
	})
}
