package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

// A Tx is a transaction, valid until the function that received it returns.
// Each distinct query is compiled once and kept, so values belong in args.
type Tx struct {
	conn *sql.Conn
	idle map[string]*sql.Stmt

	// lost is an error after which SQLite may have rolled back by itself. It
	// fails later statements, each of which would otherwise commit on its own.
	lost error
}

// A Scanner copies a row's columns into dest, as sql.Rows does.
type Scanner = interface {
	Scan(dest ...any) error
}

// A row is a query that runs when it is scanned.
type row struct {
	tx    *Tx
	query string
	args  []any
}

func connect(pool *sql.DB, pragmas string) (*Tx, error) {
	conn, err := pool.Conn(context.Background())
	if err != nil {
		return nil, err
	}
	if _, err := conn.ExecContext(context.Background(), commonPragmas+pragmas); err != nil {
		conn.Close()
		return nil, err
	}
	return &Tx{conn: conn, idle: map[string]*sql.Stmt{}}, nil
}

// Exec runs a statement and returns how many rows it inserted, updated or deleted.
func (tx *Tx) Exec(query string, args ...any) (rowsAffected int64, err error) {
	err = tx.with(query, func(stmt *sql.Stmt) error {
		result, err := stmt.Exec(args...)
		if err == nil {
			rowsAffected, err = result.RowsAffected()
		}
		return err
	})
	return rowsAffected, err
}

// ExecEach runs a statement once for each list of arguments.
func (tx *Tx) ExecEach(query string, rows [][]any) error {
	for _, args := range rows {
		if _, err := tx.Exec(query, args...); err != nil {
			return err
		}
	}
	return nil
}

// QueryRow returns the first row of a query.
func (tx *Tx) QueryRow(query string, args ...any) Scanner { return row{tx, query, args} }

// Scan copies the row's columns into dest, or returns sql.ErrNoRows.
func (r row) Scan(dest ...any) error {
	return r.tx.with(r.query, func(stmt *sql.Stmt) error {
		return stmt.QueryRow(r.args...).Scan(dest...)
	})
}

// Each calls scan for each row of a query, and stops at the first error.
func (tx *Tx) Each(query string, scan func(Scanner) error, args ...any) error {
	return tx.with(query, func(stmt *sql.Stmt) error {
		rows, err := stmt.Query(args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			if err := scan(rows); err != nil {
				return err
			}
		}
		return rows.Err()
	})
}

// with lends use the compiled query. A statement is its own cursor, so it
// leaves the cache meanwhile, and the same query nested in Each gets another.
func (tx *Tx) with(query string, use func(*sql.Stmt) error) (err error) {
	if tx.lost != nil {
		return tx.lost
	}
	stmt := tx.idle[query]
	if stmt == nil {
		// The driver compiles on every use if anything follows a semicolon.
		if stmt, err = tx.conn.PrepareContext(context.Background(), strings.TrimSpace(query)); err != nil {
			return tx.note(err)
		}
	}
	tx.idle[query] = nil
	defer func() {
		if nested := tx.idle[query]; nested != nil {
			nested.Close()
		}
		tx.idle[query] = stmt
	}()
	return tx.note(use(stmt))
}

// note remembers the errors listed under "Response To Errors Within A
// Transaction" in https://sqlite.org/lang_transaction.html, and returns err.
func (tx *Tx) note(err error) error {
	if e, ok := errors.AsType[*driver.Error](err); ok {
		switch e.Code() & 0xff {
		case codes.SQLITE_FULL, codes.SQLITE_IOERR, codes.SQLITE_INTERRUPT, codes.SQLITE_NOMEM:
			tx.lost = err
		}
	}
	return err
}

// rollback ends the transaction, if there still is one, and readies tx for the next.
func (tx *Tx) rollback() {
	tx.lost = nil
	_, _ = tx.Exec(`ROLLBACK`)
	tx.lost = nil
}

func (tx *Tx) close() error {
	for _, stmt := range tx.idle {
		stmt.Close()
	}
	return tx.conn.Close()
}
