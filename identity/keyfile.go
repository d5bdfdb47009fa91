package identity

import (
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"

	"irca/internal/datadir"
)

// KeyFile holds the long-lived key of a data directory.
const KeyFile = "instance.json"

const keyFileVersion = 1

// A keyFile is what makes a data directory one instance of one node.
type keyFile struct {
	Version      int    `json:"version"`
	Node         string `json:"node"`
	Seed         []byte `json:"seed"`
	OldestIssuer int64  `json:"oldest_issuer"`
}

// openKeyFile reads the instance's key, or makes one.
func openKeyFile(dir, node string) (keyFile, error) {
	path := filepath.Join(dir, KeyFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		f := keyFile{Version: keyFileVersion, Node: node, Seed: make([]byte, ed25519.SeedSize)}
		rand.Read(f.Seed)
		return f, f.save(dir)
	}
	if err != nil {
		return keyFile{}, err
	}
	var f keyFile
	err = json.Unmarshal(data, &f)
	switch {
	case f.Version > keyFileVersion:
		return f, fmt.Errorf("%s was written by a newer irca (format %d): upgrade this one", path, f.Version)
	case err != nil || len(f.Seed) != ed25519.SeedSize:
		return f, fmt.Errorf("%s is damaged: restore it, or start from an empty --data with a new join token", path)
	case f.Node != node:
		return f, fmt.Errorf("%s belongs to node %s, not %s: give each sidecar its own --data", dir, f.Node, node)
	}
	return f, nil
}

func (f keyFile) save(dir string) error {
	data, err := json.Marshal(f)
	if err != nil {
		return err
	}
	return datadir.WriteFile(filepath.Join(dir, KeyFile), data)
}
