// Package sqlite is a versioned SQLite file with durable, grouped writes and
// snapshot reads.
package sqlite

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	_ "modernc.org/sqlite" // registers the driver
)

// Page caches are small, because the operating system caches the file too.
// Temporary data stays in memory, because a container may have no /tmp.
const (
	commonPragmas = `PRAGMA busy_timeout = 5000; PRAGMA temp_store = MEMORY; PRAGMA cache_size = -512;
		PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;`
	readerPragmas = `PRAGMA query_only = ON`
	writerPragmas = `PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 33554432;
		PRAGMA foreign_keys = ON; PRAGMA cache_size = -2048`
)

var errClosed = errors.New("the database is closed")

// A DB is an open file. It is safe for concurrent use.
type DB struct {
	pool      *sql.DB
	writer    *Tx
	writes    chan write
	stopped   chan struct{} // closed when the last write is done
	readers   readers
	intercept atomic.Pointer[func(commit func() error) error]

	mu     sync.RWMutex // held shared by every call, so that Close waits for them
	closed bool
}

// Open opens or creates the file at path, which only its owner can read, and
// applies the migrations that it lacks, each in a transaction. The number
// applied is the file's format version, so the list may only grow.
func Open(path string, migrations []string) (*DB, error) {
	return openAnd(path, func(db *DB) error { return db.migrate(migrations) })
}

// OpenAsIs is Open with no migration, for a file that an older program may still use.
func OpenAsIs(path string) (db *DB, version int, err error) {
	db, err = openAnd(path, func(db *DB) error {
		return db.Read(func(tx *Tx) error { return tx.QueryRow(`PRAGMA user_version`).Scan(&version) })
	})
	return db, version, err
}

func openAnd(path string, prepare func(*DB) error) (_ *DB, err error) {
	defer func(path string) {
		if err != nil {
			err = fmt.Errorf("open %s: %w", path, err)
		}
	}(path)
	// SQLite gives the WAL the mode of the main file.
	path, err = createPrivate(path)
	if errors.Is(err, fs.ErrExist) {
		err = os.Chmod(path, 0o600)
	}
	if err != nil {
		return nil, err
	}
	pool, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path}).String())
	if err != nil {
		return nil, err
	}
	pool.SetMaxIdleConns(0)
	writer, err := connect(pool, writerPragmas)
	if err != nil {
		pool.Close()
		return nil, err
	}
	db := &DB{
		pool:    pool,
		writer:  writer,
		writes:  make(chan write, maxGroup),
		stopped: make(chan struct{}),
		readers: readers{turns: make(chan struct{}, maxReaders)},
	}
	go db.writeGroups()
	if err := prepare(db); err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

// createPrivate creates an empty file and returns its absolute path, which
// SQLite cannot mistake for a URI or for ":memory:".
func createPrivate(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return path, err
	}
	return path, f.Close()
}

func (db *DB) migrate(migrations []string) error {
	for version := -1; version != len(migrations); {
		err := db.Write(func(tx *Tx) error {
			if err := tx.QueryRow(`PRAGMA user_version`).Scan(&version); err != nil || version == len(migrations) {
				return err
			}
			if version < 0 || version > len(migrations) {
				return fmt.Errorf("the file has format version %d and this irca reads up to %d: upgrade irca", version, len(migrations))
			}
			if _, err := tx.Exec(fmt.Sprintf("%s\n; PRAGMA user_version = %d", migrations[version], version+1)); err != nil {
				return fmt.Errorf("migrate to format version %d: %w", version+1, err)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Backup writes a snapshot to a new file at path, while writes go on.
func (db *DB) Backup(path string) error {
	return db.whileOpen(func() error {
		tx, err := connect(db.pool, "")
		if err != nil {
			return fmt.Errorf("back up: %w", err)
		}
		defer tx.close()
		if path, err = createPrivate(path); err != nil {
			return fmt.Errorf("back up to a new file: %w", err)
		}
		if _, err := tx.Exec(`VACUUM INTO ?`, path); err != nil {
			os.Remove(path)
			return fmt.Errorf("back up to %s: %w", path, err)
		}
		return nil
	})
}

// Close waits for the calls in progress and makes later ones fail.
func (db *DB) Close() error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.closed {
		return nil
	}
	db.closed = true
	close(db.writes)
	<-db.stopped
	var err error
	for _, tx := range db.readers.idle {
		err = errors.Join(err, tx.close())
	}
	return errors.Join(err, db.writer.close(), db.pool.Close())
}

func (db *DB) whileOpen(fn func() error) error {
	db.mu.RLock()
	defer db.mu.RUnlock()
	if db.closed {
		return errClosed
	}
	return fn()
}
