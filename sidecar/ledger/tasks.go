package ledger

import (
	"database/sql"
	"errors"

	"irca/internal/sqlite"
)

// MaxTasks is how many of one caller's tasks are remembered. The oldest go first.
const MaxTasks = 100_000

// A task's id may be a secret, so the file has its hash. seq orders one caller's tasks by their last use.
const schemaV2 = `
CREATE TABLE tasks (
	task       BLOB NOT NULL,
	caller     BLOB NOT NULL,
	seq        INTEGER NOT NULL,
	capability TEXT NOT NULL,
	PRIMARY KEY (task, caller)
) WITHOUT ROWID;
CREATE INDEX tasks_by_age ON tasks (caller, seq);`

// A Task is one that a server started for a call.
type Task struct {
	ID, Caller, Capability string

	// Private says that the server's ids are for one caller only. Otherwise an id that
	// comes again, as from a server that restarted, is taken from its earlier owner.
	Private bool
}

// AddTask durably makes a task its caller's.
func (l *Ledger) AddTask(t Task) error {
	return l.db.Write(func(tx *sqlite.Tx) error { return t.insert(tx, l.maxTasks) })
}

func (t Task) insert(tx *sqlite.Tx, limit int64) error {
	task, caller := hash(t.ID), hash(t.Caller)
	var seq int64
	if err := tx.QueryRow(`SELECT coalesce(max(seq), 0) + 1 FROM tasks WHERE caller = ?`, caller).Scan(&seq); err != nil {
		return err
	}
	if _, err := tx.Exec(`DELETE FROM tasks WHERE task = ? AND NOT ?`, task, t.Private); err != nil {
		return err
	}
	_, err := tx.Exec(`INSERT OR REPLACE INTO tasks VALUES (?, ?, ?, ?)`, task, caller, seq, t.Capability)
	if err == nil && seq%(limit/100+1) == 0 { // counting reads all of the caller's, so the limit may be passed by a hundredth
		_, err = tx.Exec(`DELETE FROM tasks WHERE caller = ? AND seq <= (SELECT seq FROM tasks WHERE caller = ? ORDER BY seq DESC LIMIT 1 OFFSET ?)`, caller, caller, limit)
	}
	return err
}

// Keep is AddTask for ids that stay with their first owners, in one commit. It
// stops at the first that is another's, and returns how many came before that.
func (l *Ledger) Keep(tasks ...Task) (owned int, err error) {
	err = l.db.Write(func(tx *sqlite.Tx) error {
		for _, t := range tasks {
			if holder, err := holderOf(tx, t.Caller, t.ID); err != nil || holder == Another {
				return err
			}
			if err := t.insert(tx, l.maxTasks); err != nil { // again for an id in use, so that it is not the next to go
				return err
			}
			owned++
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return owned, nil
}

// A Holder says whose an id is, as one caller sees it.
type Holder int

// The holders.
const (
	Nobody Holder = iota
	Caller
	Another
)

// HolderOf returns whose an id is, unless it is Private.
func (l *Ledger) HolderOf(caller, id string) (holder Holder, err error) {
	err = l.db.Read(func(tx *sqlite.Tx) error {
		holder, err = holderOf(tx, caller, id)
		return err
	})
	return holder, err
}

func holderOf(tx *sqlite.Tx, caller, id string) (Holder, error) {
	var same bool
	switch err := tx.QueryRow(`SELECT caller = ? FROM tasks WHERE task = ?`, hash(caller), hash(id)).Scan(&same); {
	case errors.Is(err, sql.ErrNoRows):
		return Nobody, nil
	case err != nil || !same:
		return Another, err
	}
	return Caller, nil
}

// TaskOf returns the capability whose call started a task, or "" if the task is not the caller's.
func (l *Ledger) TaskOf(caller, id string) (capability string, err error) {
	err = l.db.Read(func(tx *sqlite.Tx) error {
		return tx.QueryRow(`SELECT capability FROM tasks WHERE task = ? AND caller = ?`, hash(id), hash(caller)).Scan(&capability)
	})
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return capability, err
}
