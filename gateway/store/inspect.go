package store

import (
	"errors"
	"os"
	"path/filepath"

	"irca/internal/postgres"
	"irca/internal/sqlite"
)

// This file opens a store without migrating it, since an older gateway may be running on it.

// BackupFile is Backup for the store at path. The copy has the format that the store has.
func BackupFile(path, to string) error {
	db, _, err := sqlite.OpenAsIs(path)
	if err != nil {
		return err
	}
	return errors.Join(db.Backup(to), db.Close())
}

// Inspect opens the store at path for reading. One in an older format is read from a migrated copy, which Close removes.
func Inspect(path string) (s *Store, err error) {
	db, version, err := sqlite.OpenAsIs(path)
	if err != nil {
		return nil, err
	}
	if err := db.Close(); err != nil {
		return nil, err
	}
	if version >= len(migrations) {
		return Open(path)
	}
	scratch, err := os.MkdirTemp("", "irca-")
	if err != nil {
		return nil, err
	}
	copied := filepath.Join(scratch, FileName)
	if err = BackupFile(path, copied); err == nil {
		s, err = Open(copied)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(scratch))
	}
	s.scratch = scratch
	return s, nil
}

// InspectShared opens the store in a database for reading, if it has this irca's format.
func InspectShared(database Database) (*Store, error) {
	db, err := postgres.OpenAsIs(database.URL, len(sharedMigrations))
	if err != nil {
		return nil, err
	}
	return &Store{shared: db, keys: database.Keys}, nil
}
