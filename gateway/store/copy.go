package store

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

// tables is what a copy of a store holds: each table that both databases have, with
// its number of columns, and how many rows go in one statement. Triggers fill the rest,
// but for denial_edits, which only a running gateway has use for.
var tables = []struct {
	name          string
	columns, rows int
}{
	{"denials", 5, 100}, {"join_tokens", 4, 100}, {"instances", 6, 1}, {"pins", 3, 100}, {"placements", 6, 1000},
	{"reviews", 5, 100}, {"accepted_definitions", 4, 10}, {"approvals", 20, 10}, {"attestations", 5, 100},
}

// ErrNotEmpty means that a store holds a mesh already.
var ErrNotEmpty = errors.New("the database holds a mesh already: use an empty one")

// CopyTo fills an empty store with a snapshot of s, in one transaction.
func (s *Store) CopyTo(target *Store) error {
	return s.read(func(from transaction) error {
		mesh, err := s.meshAfter(from, Position{})
		if err != nil {
			return err
		} else if mesh == nil {
			return errors.New("the store holds no mesh")
		}
		return target.write(func(to transaction) error {
			if err := target.create(to, mesh); err != nil {
				return err
			}
			for _, table := range tables {
				if err := copyTable(from, to, table.name, table.columns, table.rows); err != nil {
					return fmt.Errorf("copy %s: %w", table.name, err)
				}
			}
			return nil
		})
	})
}

func copyTable(from, to transaction, table string, columns, rows int) error {
	var values []any
	insert := func() error {
		if len(values) == 0 {
			return nil
		}
		tuple := ", (?" + strings.Repeat(", ?", columns-1) + ")"
		_, err := to.Exec(`INSERT INTO `+table+` VALUES`+strings.Repeat(tuple, len(values)/columns)[1:], values...)
		values = nil
		return err
	}
	err := from.Each(`SELECT * FROM `+table, func(row scanner) error {
		cells, err := cellsOf(row, columns)
		if err != nil {
			return err
		}
		if values = append(values, cells...); len(values) < rows*columns {
			return nil
		}
		return insert()
	})
	if err != nil {
		return err
	}
	return insert()
}

func cellsOf(row scanner, columns int) ([]any, error) {
	cells, pointers := make([]any, columns), make([]any, columns)
	for i := range cells {
		pointers[i] = &cells[i]
	}
	return cells, row.Scan(pointers...)
}

// Backup writes a snapshot to a new SQLite file at path, while writes go on. The keys in it are not encrypted.
func (s *Store) Backup(path string) error {
	if s.shared == nil {
		return s.file.Backup(path)
	}
	created, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("back up to a new file: %w", err)
	}
	created.Close() // it is empty
	file, err := Open(path)
	if err == nil {
		err = errors.Join(s.CopyTo(file), file.Close())
	}
	if err != nil {
		os.Remove(path)
	}
	return err
}
