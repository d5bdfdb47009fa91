package datadir

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func wantMode(t *testing.T, path string, want fs.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	if got := info.Mode().Perm(); got != want {
		t.Errorf("%s has mode %v, want %v", path, got, want)
	}
}

func TestLockAdmitsOneHolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a", "b") + "/"
	first, err := Lock(dir)
	if err != nil {
		t.Fatal(err)
	}
	wantMode(t, dir, 0o700)
	if _, err := Lock(dir); err == nil || !strings.Contains(err.Error(), "its own --data") {
		t.Fatalf("second Lock: %v", err)
	}
	first.Close()
	second, err := Lock(dir)
	if err != nil {
		t.Fatal(err)
	}
	second.Close()
}

func TestLockRefusesAnEmptyName(t *testing.T) {
	t.Chdir(t.TempDir())
	if _, err := Lock(""); err == nil {
		t.Fatal("locked the working directory")
	}
}

func TestWriteFileReplacesPrivately(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a", "b", "key")
	for _, want := range []string{"the first content", "second"} {
		if err := WriteFile(path, []byte(want)); err != nil {
			t.Fatal(err)
		}
		if got, err := os.ReadFile(path); err != nil || string(got) != want {
			t.Fatalf("read %q, %v; want %q", got, err, want)
		}
	}
	wantMode(t, path, 0o600)
	wantMode(t, filepath.Dir(path), 0o700)
}

func TestFailedWriteFileLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	if err := WriteFile(filepath.Join(dir, "sub", "key"), nil); err != nil {
		t.Fatal(err)
	}
	if err := WriteFile(filepath.Join(dir, "sub"), []byte("secret")); err == nil {
		t.Fatal("replaced a directory")
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 1 {
		t.Fatalf("the directory holds %v, %v", entries, err)
	}
}
