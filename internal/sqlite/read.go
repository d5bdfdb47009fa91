package sqlite

import "sync"

// maxReaders is how many Reads run at once.
const maxReaders = 4

// readers are the connections that only read. The last one returned is the next
// one lent, so a second is opened, and fills a cache, only when reads overlap.
type readers struct {
	turns chan struct{}
	mu    sync.Mutex
	idle  []*Tx
}

// Read calls fn with a snapshot that holds every Write that has returned. It
// neither waits for writes nor delays them. fn must not call methods of db.
func (db *DB) Read(fn func(tx *Tx) error) error {
	return db.ReadEach(func(tx *Tx) error {
		defer tx.rollback()
		if _, err := tx.Exec(`BEGIN`); err != nil {
			return err
		}
		return fn(tx)
	})
}

// ReadEach is Read with a snapshot for each statement, which is quicker if there is only one.
func (db *DB) ReadEach(fn func(tx *Tx) error) error {
	return db.whileOpen(func() (err error) {
		r := &db.readers
		r.turns <- struct{}{}
		defer func() { <-r.turns }()
		tx := r.take()
		if tx == nil {
			if tx, err = connect(db.pool, readerPragmas); err != nil {
				return err
			}
		}
		defer r.put(tx)
		return fn(tx)
	})
}

func (r *readers) take() (tx *Tx) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if n := len(r.idle); n > 0 {
		tx, r.idle = r.idle[n-1], r.idle[:n-1]
	}
	return tx
}

func (r *readers) put(tx *Tx) {
	r.mu.Lock()
	defer r.mu.Unlock()
	tx.lost, r.idle = nil, append(r.idle, tx)
}
