package cow

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestVersionsAgreeWithCopiesOfAMap(t *testing.T) {
	const keys = 600
	random := rand.New(rand.NewPCG(1, 2))
	versions, copies := []Map[int, int]{{}}, []map[int]int{{}}
	for range 100 {
		from := random.IntN(len(versions))
		draft, plain := versions[from].Draft(), maps.Clone(copies[from])
		for range random.IntN(1 << random.IntN(10)) {
			if key, value := random.IntN(keys), random.IntN(3); random.IntN(3) > 0 {
				draft.Set(key, value)
				plain[key] = value
			} else {
				draft.Delete(key)
				delete(plain, key)
			}
		}
		versions, copies = append(versions, draft.Map), append(copies, plain)
	}
	for i, m := range versions {
		if m.Len() != len(copies[i]) || !maps.Equal(maps.Collect(m.All()), copies[i]) {
			t.Fatalf("version %d differs from its copy", i)
		}
		other := random.IntN(len(versions))
		var changed []int
		for key := range keys {
			want, has := copies[i][key]
			if got, ok := m.Get(key); got != want || ok != has {
				t.Fatalf("version %d has %d, %v for %d", i, got, ok, key)
			}
			if was, had := copies[other][key]; was != want || had != has {
				changed = append(changed, key)
			}
		}
		if got := slices.Sorted(slices.Values(m.Changed(versions[other]))); !slices.Equal(got, changed) {
			t.Fatalf("from version %d to %d: got %v, want %v", other, i, got, changed)
		}
	}
}
