package sqlite

import "fmt"

// maxGroup is how many Writes share a transaction at most.
const maxGroup = 256

type write struct {
	fn   func(*Tx) error
	done chan error
	err  error // what fn returned
}

// Write calls fn once in a transaction and returns when that is durable.
// Concurrent Writes run one after another and share a commit, so fn should be
// quick. It runs on another goroutine, and must not call methods of db.
//
// If fn returns an error, its changes alone are undone and Write returns that
// error. After any other error the changes may or may not have landed.
func (db *DB) Write(fn func(tx *Tx) error) error {
	return db.whileOpen(func() error {
		done := make(chan error, 1)
		db.writes <- write{fn: fn, done: done}
		return <-done
	})
}

// Intercept has wrap run in place of each commit, so that a test can lose it
// (by not calling commit) or let it land and report failure. Nil ends that.
func (db *DB) Intercept(wrap func(commit func() error) error) {
	db.intercept.Store(&wrap)
}

func (db *DB) writeGroups() {
	defer close(db.stopped)
	var group []write
	for first := range db.writes {
		group = append(group[:0], first)
		var err error
		begun := false
		for i := 0; err == nil && i < len(group); i++ {
			if begun {
				err = group[i].join(db.writer)
			} else {
				begun, err = group[i].begin(db.writer)
			}
			if err == nil && len(group) < maxGroup && len(db.writes) > 0 {
				group = append(group, <-db.writes)
			}
		}
		if err == nil && begun {
			err = db.commit()
		}
		if err != nil {
			db.writer.rollback()
			err = fmt.Errorf("write to the database: %w", err)
		}
		for _, w := range group {
			if w.err == nil {
				w.err = err
			}
			w.done <- w.err
		}
		clear(group)
	}
}

// begin calls w.fn in a new transaction, and reports whether that is still open.
// It needs no savepoint, for which SQLite would copy each page that changes.
func (w *write) begin(tx *Tx) (open bool, err error) {
	if _, err := tx.Exec(`BEGIN IMMEDIATE`); err != nil {
		return false, err
	}
	if w.err = w.fn(tx); w.err != nil {
		tx.rollback()
	}
	return w.err == nil, tx.lost
}

// join calls w.fn in a savepoint. An error means that the transaction is lost.
func (w *write) join(tx *Tx) error {
	if _, err := tx.Exec(`SAVEPOINT write`); err != nil {
		return err
	}
	if w.err = w.fn(tx); w.err != nil {
		if _, err := tx.Exec(`ROLLBACK TO write`); err != nil {
			return err
		}
	}
	_, err := tx.Exec(`RELEASE write`)
	return err
}

func (db *DB) commit() error {
	commit := func() error {
		_, err := db.writer.Exec(`COMMIT`)
		return err
	}
	if wrap := db.intercept.Load(); wrap != nil && *wrap != nil {
		defer db.writer.rollback()
		return (*wrap)(commit)
	}
	return commit()
}
