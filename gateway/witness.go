package gateway

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"irca/gateway/state"
	"irca/gateway/store"
	"irca/identity"
	"irca/internal/datadir"
)

const (
	witnessFile = "revocations.json"

	// A witness of version 1 is one JSON value. One of version 2, which is for those that
	// are too large to write at each change, goes on with a line of edits for each.
	smallWitnessVersion, witnessVersion = 1, 2
	maxSmallWitness                     = 500 // denials and keys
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
	in := jsontext.NewDecoder(bytes.NewBuffer(text))
	if err = json.UnmarshalDecode(in, &w); w.Version > witnessVersion {
		return nil, fmt.Errorf("%s was written by a newer irca (format %d): upgrade this one", path, w.Version)
	}
	if err == nil {
		err = w.readEdits(text[in.InputOffset():])
	}
	if err != nil || w.Version == 0 {
		return nil, fmt.Errorf("%s is damaged: if the store is the latest, remove the file and the gateway writes it anew", path)
	}
	return &w, nil
}

// readEdits leaves out a last line that was still being written.
func (w *witness) readEdits(text []byte) error {
	var all []store.Revocations
	for line := range bytes.Lines(text) {
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		var edits store.Revocations
		if err := json.Unmarshal(line, &edits); err == nil {
			all = append(all, edits)
		} else if w.Version == smallWitnessVersion || bytes.HasSuffix(line, []byte("\n")) {
			return err
		}
	}
	if len(all) > 0 {
		w.Apply(all)
	}
	return nil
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
// It returns the witness, if there is one.
func checkNotRolledBack(dir string, s *store.Store) (*witness, error) {
	w, err := readWitness(filepath.Join(dir, witnessFile))
	if w == nil {
		return nil, err
	}
	revision, err := s.Revision()
	switch path := filepath.Join(dir, store.FileName); {
	case err != nil:
		return nil, err
	case s.Shared() && (revision == 0 || revision < w.Revision):
		return nil, fmt.Errorf("the database is empty or an old copy (revision %d was in force) and would undo revocations: "+
			"check --database, or run `irca restore BACKUP --data %s --database URL` on an empty one", w.Revision, dir)
	case revision == 0:
		return nil, fmt.Errorf("%s has lost its store: run `irca restore BACKUP --data %[1]s`, or start a new mesh with an empty --data", dir)
	case revision < w.Revision:
		return nil, fmt.Errorf("%s is an old copy (revision %d, after %d was in force) and would undo revocations: run `irca restore %[1]s --data %[4]s`", path, revision, w.Revision, dir)
	}
	return w, nil
}

// A witnessWriter keeps the witness level with the store.
type witnessWriter struct {
	path  string
	store *store.Store
	mesh  identity.Pin

	mu      sync.Mutex // so that an older revision never overwrites a newer
	written store.Position
	size    int64 // of the file
	maxSize int64 // from which it is written anew, and not added to

	rollback atomic.Pointer[string] // a sidecar's word that the store and the witness are both old
}

// openWitness refuses a directory whose witness, and so whose audit log, is that of another mesh.
func openWitness(dir string, w *witness, s *store.Store, current *state.Snapshot) (*witnessWriter, error) {
	mesh := identity.PinOf(current.Keys.Root.Cert)
	if w != nil && w.Mesh != mesh {
		return nil, fmt.Errorf("%s belongs to another mesh than the store: check --database, or pass an empty --data", dir)
	}
	return &witnessWriter{path: filepath.Join(dir, witnessFile), store: s, mesh: mesh}, nil
}

func (w *witnessWriter) update() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	known := w.written
	if info, err := os.Stat(w.path); err != nil || info.Size() != w.size || w.size >= w.maxSize {
		known = store.Position{Revision: known.Revision} // which edits cannot go on from
	}
	revocations, err := w.store.Revocations(known)
	if err != nil || revocations == nil || revocations.Revision < known.Revision { // a store that went back is what it is there to show
		return err
	}
	write := w.replace
	if revocations.Edits {
		write = w.add
	}
	if err := write(revocations); err != nil {
		w.maxSize = 0
		return err
	}
	w.written = revocations.Position
	return nil
}

// close leaves a witness of version 1, which the way back to an older binary needs.
func (w *witnessWriter) close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.maxSize == 0 {
		return nil
	}
	all, err := w.store.Revocations(store.Position{})
	if err != nil || all == nil || all.Revision < w.written.Revision {
		return err
	}
	return w.write(smallWitnessVersion, all)
}

func (w *witnessWriter) replace(all *store.Revocations) error {
	version := witnessVersion
	if len(all.Denials)+len(all.Retired) <= maxSmallWitness {
		version = smallWitnessVersion
	}
	return w.write(version, all)
}

func (w *witnessWriter) write(version int, all *store.Revocations) error {
	text, err := json.Marshal(witness{version, w.mesh, *all})
	if err != nil {
		return err
	}
	if w.size, w.maxSize = int64(len(text)+1), 0; version == witnessVersion {
		w.maxSize = 2 * w.size
	}
	return datadir.WriteFile(w.path, append(text, '\n'))
}

func (w *witnessWriter) add(edits *store.Revocations) error {
	line, err := json.Marshal(edits)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(w.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	n, err := f.Write(append(line, '\n'))
	w.size += int64(n)
	return errors.Join(err, f.Sync(), f.Close())
}
