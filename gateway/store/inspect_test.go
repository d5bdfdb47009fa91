package store

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"irca/internal/sqlite"
)

func TestReadingAnOlderFormatLeavesItAsItIs(t *testing.T) {
	dir := t.TempDir()
	path, backup := filepath.Join(dir, FileName), filepath.Join(dir, "backup")
	running := &Store{file: must(sqlite.Open(path, migrations[:1]))}
	defer running.Close()
	check(t, running.Create([]byte("policy"), []byte("keys")))

	check(t, BackupFile(path, backup))
	s := must(Inspect(path))
	if _, err := s.InstanceKey("bank", "one"); string(must(s.Mesh(0)).Keyring) != "keys" || !errors.Is(err, ErrUnknownInstance) {
		t.Errorf("it cannot be read: %v", err)
	}
	check(t, s.Close())
	if _, err := os.Stat(s.scratch); err == nil {
		t.Error("the copy of the keys is left behind")
	}
	for _, file := range []string{path, backup} {
		check(t, must(sqlite.Open(file, migrations[:1])).Close()) // as the older gateway does
	}
}
