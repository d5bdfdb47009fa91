// Package hub finds a model's files: in a folder, or on a Hugging Face hub by way of a cache.
package hub

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// A Source has the files of one model.
type Source interface {
	// Get fails with fs.ErrNotExist if the model has no such file.
	Get(context.Context, Want) (File, error)
}

// Want describes a file.
type Want struct {
	Name     string // relative, with slashes
	Need     Need
	MaxBytes int64
}

// Need says whether a model can do without a file.
type Need bool

// That an Optional file is absent is remembered, so that a cached model opens offline.
const (
	Required Need = true
	Optional Need = false
)

// A File is on this machine's disk.
type File struct {
	Path   string
	SHA256 string // in hex
}

// A Folder is a Source at a path.
type Folder string

// Get implements Source.
func (dir Folder) Get(_ context.Context, want Want) (File, error) {
	if !filepath.IsLocal(want.Name) {
		return File{}, fmt.Errorf("%q is outside the model's folder", want.Name)
	}
	path := filepath.Join(string(dir), want.Name)
	f, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer f.Close()
	sum, err := copyAndHash(io.Discard, f, want)
	return File{path, sum}, err
}

func copyAndHash(dst io.Writer, src io.Reader, want Want) (string, error) {
	h := sha256.New()
	n, err := io.Copy(io.MultiWriter(dst, h), io.LimitReader(src, want.MaxBytes+1))
	if n > want.MaxBytes {
		return "", fmt.Errorf("%s is larger than %d bytes", want.Name, want.MaxBytes)
	}
	return hex.EncodeToString(h.Sum(nil)), err
}
