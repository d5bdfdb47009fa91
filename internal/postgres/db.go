// Package postgres is a versioned PostgreSQL schema that any number of processes
// share. Like package sqlite it has snapshot reads and writes that take turns,
// and it takes the same queries.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	connections    = 16
	connectTimeout = 5 * time.Second

	// Everything is the lock that migrations take, and any write that has no narrower one.
	Everything = ""

	beginWrite = `BEGIN ISOLATION LEVEL READ COMMITTED`
	takeLock   = `SELECT pg_advisory_xact_lock(1769104225, %v)` // the first number spells "irca"
)

// In a URL whose password holds a bare delimiter, a piece of it would pass for the host or the database, which errors name.
var unambiguous = regexp.MustCompile(`^postgres(ql)?://([^@/?#]*@)?[^@]*$`)

// ErrText means that a value holds a NUL or is not UTF-8, which PostgreSQL's text cannot store.
var ErrText = errors.New("text must be UTF-8, with no NUL")

// A DB is safe for concurrent use.
type DB struct {
	pool    *pgxpool.Pool
	timeout time.Duration
	version int
	writers chan struct{} // half of the pool, so that writes that wait for a lock never hold up a read
}

// Open connects to url and applies the migrations that the schema lacks, whose
// number is its version. A transaction fails after timeout, unless that is zero.
// No error holds the password.
func Open(url string, migrations []string, timeout time.Duration) (*DB, error) {
	return openAnd(url, len(migrations), timeout, func(db *DB) error {
		return db.Write(Everything, func(tx *Tx) error { return db.migrate(tx, migrations) })
	})
}

// OpenAsIs is Open with no migration and no timeout, for a schema that
// older processes may still use. It refuses any version but the one given.
func OpenAsIs(url string, version int) (*DB, error) {
	return openAnd(url, version, 0, func(db *DB) error {
		return db.Read(func(tx *Tx) error {
			found, err := db.Version(tx)
			if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == "42P01" { // undefined_table
				return errors.New("it holds no mesh")
			} else if err == nil && found < version {
				return fmt.Errorf("it has format version %d and this irca needs %d: use the irca that its gateways run", found, version)
			}
			return err
		})
	})
}

func openAnd(url string, version int, timeout time.Duration, prepare func(*DB) error) (*DB, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil || !unambiguous.MatchString(url) { // err can quote the URL
		return nil, errors.New("the database's URL is not valid, or names a file that cannot be read: " +
			"write postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=verify-full, and percent-encode any of @ / ? # % in a value")
	}
	config.MaxConns = connections
	conn := config.ConnConfig
	conn.ConnectTimeout = connectTimeout
	conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite // a standby's answers can be old
	conn.RuntimeParams["application_name"] = "irca"
	// A process that hangs or is cut off must not keep a lock.
	conn.RuntimeParams["idle_in_transaction_session_timeout"] = strconv.FormatInt(timeout.Milliseconds()/2, 10)
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	db := &DB{pool: pool, version: version, writers: make(chan struct{}, connections/2)}
	if err := prepare(db); err != nil {
		pool.Close()
		return nil, fmt.Errorf("open the database: %w", err)
	}
	db.timeout = timeout
	return db, nil
}

func (db *DB) migrate(tx *Tx, migrations []string) error {
	if _, err := tx.Exec(`CREATE TABLE IF NOT EXISTS irca_versions (version INTEGER PRIMARY KEY)`); err != nil {
		return err
	}
	version, err := db.Version(tx)
	for ; err == nil && version < len(migrations); version++ {
		if _, err = tx.tx.Exec(tx.ctx, fmt.Sprintf("%s\n; INSERT INTO irca_versions VALUES (%d)", migrations[version], version+1)); err != nil {
			err = fmt.Errorf("migrate to format version %d: %w", version+1, err)
		}
	}
	return err
}

// Version returns the schema's version, or an error if another process has migrated it past this one's.
func (db *DB) Version(tx *Tx) (version int, err error) {
	if err = tx.QueryRow(`SELECT coalesce(max(version), 0) FROM irca_versions`).Scan(&version); version > db.version {
		err = fmt.Errorf("the database has format version %d and this irca reads up to %d: upgrade irca", version, db.version)
	}
	return version, err
}

// Read calls fn with a snapshot that holds every Write that has returned, in any process.
func (db *DB) Read(fn func(*Tx) error) error {
	ctx, cancel := db.context()
	defer cancel()
	return db.transact(ctx, `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`, fn)
}

// Write calls fn once in a transaction, and returns when that is committed. Writes
// that name the same lock run one after another, in all processes. If fn returns an
// error nothing has changed; after any other the changes may or may not have landed.
func (db *DB) Write(lock string, fn func(*Tx) error) error {
	return db.asWriter(func(ctx context.Context) error {
		return db.transact(ctx, beginWrite+"; "+fmt.Sprintf(takeLock, lockNumber(lock)), fn)
	})
}

// WriteOne is a Write of one statement, in one round trip.
func (db *DB) WriteOne(lock, query string, args ...any) (rowsAffected int64, err error) {
	var batch pgx.Batch
	batch.Queue(beginWrite)
	batch.Queue(fmt.Sprintf(takeLock, "$1"), lockNumber(lock))
	batch.Queue(numbered(query), args...).Exec(func(tag pgconn.CommandTag) error {
		rowsAffected = tag.RowsAffected()
		return nil
	})
	batch.Queue("COMMIT") // if it is not reached, the pool closes the connection
	err = db.asWriter(func(ctx context.Context) error { return db.failure(db.pool.SendBatch(ctx, &batch).Close()) })
	return rowsAffected, err
}

func lockNumber(lock string) int { return int(crc32.ChecksumIEEE([]byte(lock)) >> 1) }

func (db *DB) asWriter(write func(context.Context) error) error {
	ctx, cancel := db.context()
	defer cancel()
	select {
	case db.writers <- struct{}{}:
		defer func() { <-db.writers }()
		return write(ctx)
	case <-ctx.Done():
		return fmt.Errorf("wait for the database: %w", ctx.Err())
	}
}

func (db *DB) context() (context.Context, context.CancelFunc) {
	if db.timeout == 0 {
		return context.WithCancel(context.Background())
	}
	return context.WithTimeout(context.Background(), db.timeout)
}

func (db *DB) transact(ctx context.Context, begin string, fn func(*Tx) error) error {
	return db.failure(pgx.BeginTxFunc(ctx, db.pool, pgx.TxOptions{BeginQuery: begin}, func(tx pgx.Tx) error { return fn(&Tx{ctx, tx}) }))
}

// failure returns how a transaction ended, as callers are to see it.
func (db *DB) failure(err error) error {
	if pgconn.Timeout(err) {
		db.pool.Reset() // the others may be as dead, and each would take as long to show it
	}
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == "22021" { // character_not_in_repertoire
		return ErrText
	}
	return err
}

// Listen calls heard once it listens on a channel and after each NOTIFY there,
// until ctx ends or the connection fails.
func (db *DB) Listen(ctx context.Context, channel string, heard func()) error {
	conn, err := pgx.ConnectConfig(ctx, db.pool.Config().ConnConfig)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, err = conn.Exec(ctx, "LISTEN "+pgx.Identifier{channel}.Sanitize()); err == nil; _, err = conn.WaitForNotification(ctx) {
		heard()
	}
	return err
}

// Close waits for the transactions in progress and makes later ones fail.
func (db *DB) Close() error {
	db.pool.Close()
	return nil
}

// A Tx is a transaction, valid until the function that received it returns.
// Each ? in a query is a parameter.
type Tx struct {
	ctx context.Context
	tx  pgx.Tx
}

// A Scanner copies a row's columns into dest.
type Scanner = interface{ Scan(dest ...any) error }

// Exec runs a statement and returns how many rows it inserted, updated or deleted.
func (tx *Tx) Exec(query string, args ...any) (rowsAffected int64, err error) {
	tag, err := tx.tx.Exec(tx.ctx, numbered(query), args...)
	return tag.RowsAffected(), err
}

// ExecEach runs a statement once for each list of arguments, without a round trip for each.
func (tx *Tx) ExecEach(query string, rows [][]any) error {
	if len(rows) == 0 {
		return nil
	}
	var batch pgx.Batch
	query = numbered(query)
	for _, args := range rows {
		batch.Queue(query, args...)
	}
	return tx.tx.SendBatch(tx.ctx, &batch).Close()
}

// QueryRow returns the first row of a query. Its Scan fails with sql.ErrNoRows if there is none.
func (tx *Tx) QueryRow(query string, args ...any) Scanner {
	return tx.tx.QueryRow(tx.ctx, numbered(query), args...)
}

// Each calls scan, which must not use tx, for each row of a query, and stops at the first error.
func (tx *Tx) Each(query string, scan func(Scanner) error, args ...any) error {
	rows, err := tx.tx.Query(tx.ctx, numbered(query), args...)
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
}

func numbered(query string) string {
	parts := strings.Split(query, "?")
	for i := 1; i < len(parts); i++ {
		parts[i] = "$" + strconv.Itoa(i) + parts[i]
	}
	return strings.Join(parts, "")
}
