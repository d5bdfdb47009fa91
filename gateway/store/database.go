package store

import (
	"errors"
	"os"

	"irca/internal/postgres"
	"irca/internal/sqlite"
	"irca/internal/wire"
)

// A transaction takes the SQL that both databases understand, with ? for a parameter.
type transaction interface {
	Exec(query string, args ...any) (rowsAffected int64, err error)
	ExecEach(query string, rows [][]any) error
	QueryRow(query string, args ...any) scanner
	Each(query string, scan func(scanner) error, args ...any) error
}

type scanner = interface{ Scan(dest ...any) error }

// read calls fn with a snapshot that holds every write that has returned.
func (s *Store) read(fn func(transaction) error) error {
	if s.shared == nil {
		return s.file.Read(func(tx *sqlite.Tx) error { return fn(tx) })
	}
	return refuseText(s.shared.Read(func(tx *postgres.Tx) error { return fn(tx) }))
}

// write calls fn once, while no other write runs at any gateway. An error from fn undoes it.
func (s *Store) write(fn func(transaction) error) error { return s.writeUnder(postgres.Everything, fn) }

// writeUnder is write for rows that are written under one lock only. It may run beside writes under other locks.
func (s *Store) writeUnder(lock string, fn func(transaction) error) error {
	if s.shared == nil {
		return s.file.Write(func(tx *sqlite.Tx) error { return fn(tx) })
	}
	return refuseText(s.shared.Write(lock, func(tx *postgres.Tx) error { return fn(tx) }))
}

// writeOne is writeUnder for one statement.
func (s *Store) writeOne(lock, query string, args ...any) (rowsAffected int64, err error) {
	if s.shared == nil {
		err = s.write(func(tx transaction) (err error) {
			rowsAffected, err = tx.Exec(query, args...)
			return err
		})
		return rowsAffected, err
	}
	rowsAffected, err = s.shared.WriteOne(lock, query, args...)
	return rowsAffected, refuseText(err)
}

func refuseText(err error) error {
	if errors.Is(err, postgres.ErrText) {
		return wire.Refuse(wire.Malformed, "%v", err)
	}
	return err
}

// Shared reports whether the store is in PostgreSQL, where other gateways may change it.
func (s *Store) Shared() bool { return s.shared != nil }

// Intercept is sqlite.DB.Intercept, for tests of a store that is not shared.
func (s *Store) Intercept(wrap func(commit func() error) error) { s.file.Intercept(wrap) }

// Close waits for the calls in progress and makes later ones fail.
func (s *Store) Close() error {
	if s.shared == nil {
		return errors.Join(s.file.Close(), os.RemoveAll(s.scratch))
	}
	return s.shared.Close()
}
