package gateway

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"irca/gateway/store"
	"irca/internal/datadir"
)

// sharedMark is an empty file in the directory of a gateway whose store is a database.
const sharedMark = "uses-database"

// IsShared reports whether dataDir is that of a gateway that may be one of several.
func IsShared(dataDir string) bool { return exists(filepath.Join(dataDir, sharedMark)) }

func markShared(dataDir string) error {
	return datadir.WriteFile(filepath.Join(dataDir, sharedMark), nil)
}

// openStore opens or creates a gateway's store. It refuses to leave the one that dataDir has had.
func openStore(dataDir string, database *store.Database) (*store.Store, error) {
	path := filepath.Join(dataDir, store.FileName)
	switch {
	case database == nil && IsShared(dataDir):
		return nil, errNeedsDatabase(dataDir)
	case database == nil:
		return store.Open(path)
	case exists(path):
		return nil, fmt.Errorf("%s holds a mesh of its own: run `irca move --data %[1]s --database URL` first, or pass an empty --data", dataDir)
	}
	s, err := store.OpenShared(*database, databaseTimeout)
	if err != nil {
		return nil, err
	}
	if err := markShared(dataDir); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// openExisting opens a store for reading and leaves it as it is, whether or not a gateway is running on it.
func openExisting(dataDir string, database *store.Database) (*store.Store, error) {
	if database != nil {
		return store.InspectShared(*database)
	}
	path, err := existingFile(dataDir)
	if err != nil {
		return nil, err
	}
	return store.Inspect(path)
}

// existingFile returns the path of the store that dataDir holds.
func existingFile(dataDir string) (string, error) {
	if IsShared(dataDir) {
		return "", errNeedsDatabase(dataDir)
	}
	path := filepath.Join(dataDir, store.FileName)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%s is not a gateway's data directory: %w", dataDir, err)
	}
	return path, nil
}

func errNeedsDatabase(dataDir string) error {
	return fmt.Errorf("the store of %s is in PostgreSQL: pass --database", dataDir)
}

// Move copies the store of a stopped gateway to an empty database, and returns where the file went.
func Move(dataDir string, database store.Database, now time.Time) (old string, err error) {
	if IsShared(dataDir) {
		return "", fmt.Errorf("the store of %s is in PostgreSQL already", dataDir)
	}
	lock, err := datadir.Lock(dataDir)
	if err != nil {
		return "", fmt.Errorf("stop the gateway first: %w", err)
	}
	defer lock.Close()
	path, err := existingFile(dataDir)
	if err != nil {
		return "", err
	}
	file, err := store.Open(path)
	if err != nil {
		return "", err
	}
	if _, err = checkNotRolledBack(dataDir, file); err == nil {
		err = copyToDatabase(file, database)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return "", err
	}
	if old, err = setStoreAside(dataDir, now); err != nil {
		return "", err
	}
	return old, markShared(dataDir)
}

func copyToDatabase(file *store.Store, database store.Database) error {
	shared, err := store.OpenShared(database, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.CopyTo(shared), shared.Close())
}

// setStoreAside renames the store in dir, and returns its new name if there was one.
func setStoreAside(dir string, now time.Time) (old string, _ error) {
	path := filepath.Join(dir, store.FileName)
	aside := path + ".before-" + now.UTC().Format("20060102T150405.000Z")
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if err := os.Rename(path+suffix, aside+suffix); err == nil {
			old = aside
		} else if !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return old, nil
}
