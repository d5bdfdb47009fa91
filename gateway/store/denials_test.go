package store

import (
	"path/filepath"
	"slices"
	"testing"

	"irca/internal/sqlite"
	"irca/internal/wire"
)

func role(name string) Denial { return Denial{Denial: wire.Denial{Kind: wire.KindRole, Name: name}} }

func testEdits(t *testing.T, a, b *Store) {
	deny := func(name string) { check(t, a.Change(func(c Change) error { return c.Deny(role(name)) })) }
	read := func(from Position, edits bool, want ...Denial) Position {
		t.Helper()
		mesh := must(b.MeshAfter(from))
		if mesh.Edits != edits || !slices.Equal(mesh.Denials, want) {
			t.Errorf("after revision %d: got %+v, want %+v", from.Revision, mesh.DenialList, DenialList{want, edits})
		}
		return mesh.Position
	}
	deny("a")
	second := read(Position{}, false, role("a"))
	deny("b")
	check(t, a.Change(func(c Change) error { return c.Allow(role("a").Denial) }))
	fourth := read(second, true, role("b"), Denial{Denial: role("a").Denial, Lifted: true})

	must(a.changed(`UPDATE mesh SET revision = revision - 1`)) // as after a failover that lost a commit
	deny("c")
	deny("d")
	read(fourth, false, role("b"), role("c"), role("d"))

	must(a.changed(`DELETE FROM denial_edits WHERE revision = 3`))
	read(second, false, role("b"), role("c"), role("d"))
}

func TestDenialsFromBeforeTheirEditsWereKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), FileName)
	old := &Store{file: must(sqlite.Open(path, migrations[:slices.Index(migrations, editTable)]))}
	check(t, old.Create([]byte("policy"), []byte("keys")))
	must(old.changed(`INSERT INTO denials VALUES ('role', 'a', '', '', 0)`))
	check(t, old.Close())

	s := must(Open(path))
	defer s.Close()
	before := must(s.Mesh(0))
	check(t, s.Change(func(c Change) error { return c.Deny(role("b")) }))
	if after := must(s.MeshAfter(before.Position)); after.Edits || !slices.Equal(after.Denials, []Denial{role("a"), role("b")}) {
		t.Errorf("got %+v", after.DenialList)
	}
}
