package gateway

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"

	"irca/gateway/state"
	"irca/gateway/store"
	"irca/identity"
	"irca/internal/datadir"
)

const (
	witnessFile    = "revocations.json"
	witnessVersion = 1
)

// A witness is a copy of the revocations outside the store. It outlives a store
// that is lost or replaced, and holds no secret, so it can be copied anywhere.
type witness struct {
	Version int          `json:"version"`
	Mesh    identity.Pin `json:"mesh"`
	store.Revocations
}

// readWitness returns nil if there is no file at path.
func readWitness(path string) (*witness, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var w witness
	if err := json.Unmarshal(text, &w); w.Version > witnessVersion {
		return nil, fmt.Errorf("%s was written by a newer irca (format %d): upgrade this one", path, w.Version)
	} else if err != nil || w.Version == 0 {
		return nil, fmt.Errorf("%s is damaged: if the store is the latest, remove the file and the gateway writes it anew", path)
	}
	return &w, nil
}

// latestWitness returns the one with the highest revision, of latest and those in dirs. It is nil if there is none.
func latestWitness(latest *witness, dirs []string) (*witness, error) {
	for _, dir := range dirs {
		switch w, err := readWitness(filepath.Join(dir, witnessFile)); {
		case err != nil:
			return nil, err
		case w == nil:
		case latest != nil && w.Mesh != latest.Mesh:
			return nil, fmt.Errorf("%s is of another mesh than the other revocations: check --other-data", dir)
		case latest == nil || w.Revision > latest.Revision:
			latest = w
		}
	}
	return latest, nil
}

// checkNotRolledBack refuses a store that someone has replaced by hand with an old copy, or removed.
func checkNotRolledBack(dir string, s *store.Store) error {
	w, err := readWitness(filepath.Join(dir, witnessFile))
	if w == nil {
		return err
	}
	mesh, err := s.Mesh(0)
	switch path := filepath.Join(dir, store.FileName); {
	case err != nil:
		return err
	case s.Shared() && (mesh == nil || mesh.Revision < w.Revision):
		return fmt.Errorf("the database is empty or an old copy (revision %d was in force) and would undo revocations: "+
			"check --database, or run `irca restore BACKUP --data %s --database URL` on an empty one", w.Revision, dir)
	case mesh == nil:
		return fmt.Errorf("%s has lost its store: run `irca restore BACKUP --data %[1]s`, or start a new mesh with an empty --data", dir)
	case mesh.Revision < w.Revision:
		return fmt.Errorf("%s is an old copy (revision %d, after %d was in force) and would undo revocations: run `irca restore %[1]s --data %[4]s`", path, mesh.Revision, w.Revision, dir)
	}
	return nil
}

// A witnessWriter keeps the witness level with the store.
type witnessWriter struct {
	dir   string
	store *store.Store
	mesh  identity.Pin

	mu      sync.Mutex // so that an older revision never overwrites a newer
	written uint64

	rollback atomic.Pointer[string] // a sidecar's word that the store and the witness are both old
}

// openWitness refuses a directory whose witness, and so whose audit log, is that of another mesh.
func openWitness(dir string, s *store.Store, current *state.Snapshot) (*witnessWriter, error) {
	mesh := identity.PinOf(current.Keys.Root.Cert)
	w, err := readWitness(filepath.Join(dir, witnessFile))
	if w != nil && w.Mesh != mesh {
		return nil, fmt.Errorf("%s belongs to another mesh than the store: check --database, or pass an empty --data", dir)
	}
	return &witnessWriter{dir: dir, store: s, mesh: mesh}, err
}

func (w *witnessWriter) update() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	revocations, err := w.store.Revocations(w.written)
	if err != nil || revocations == nil || revocations.Revision < w.written { // a store that went back is what it is there to show
		return err
	}
	text, err := json.Marshal(witness{witnessVersion, w.mesh, *revocations})
	if err == nil {
		err = datadir.WriteFile(filepath.Join(w.dir, witnessFile), text)
	}
	if err == nil {
		w.written = revocations.Revision
	}
	return err
}
