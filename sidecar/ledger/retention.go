package ledger

import (
	"time"

	"irca/internal/sqlite"
)

// How long a key is kept after its claim, its end or its latest repeat.
const (
	keyRetention       = 25 * time.Hour // an hour longer than the gateway remembers a key's first boot
	transientRetention = 10 * time.Minute
)

const (
	pruneEvery = 10 * time.Second
	pruneBatch = 64                    // keys in one write, which claims wait behind
	prunePause = 25 * time.Millisecond // between batches, at most
)

func (c Claim) retention() time.Duration {
	if c.Transient {
		return max(transientRetention, c.Exclusive)
	}
	return max(keyRetention, c.Exclusive)
}

// clock returns the time by the wall clock and by the monotonic one, the
// earlier first. Keys are stamped by the later and pruned by the earlier,
// because a key pruned early in its own boot could run again.
func (l *Ledger) clock() (earlier, later int64) {
	now := l.cfg.Now()
	wall, steady := now.UnixMilli(), l.opened.Add(now.Sub(l.opened)).UnixMilli()
	return min(wall, steady), max(wall, steady)
}

// expiry rounds up to a minute, so that most repeats have nothing to write.
func (l *Ledger) expiry(retention time.Duration) int64 {
	_, now := l.clock()
	return time.UnixMilli(now).Add(retention + time.Minute).Truncate(time.Minute).UnixMilli()
}

func extend(tx *sqlite.Tx, id, expires int64) (found bool, err error) {
	n, err := tx.Exec(`UPDATE claims SET expires = max(expires, ?) WHERE id = ?`, expires, id)
	return n > 0, err
}

// renew keeps a key that is repeated. It reports false if the key was pruned since it was found.
func (l *Ledger) renew(r *record, retention time.Duration) (found bool) {
	expires := l.expiry(retention)
	if r.ticket != nil || r.expires >= expires {
		return true
	}
	err := l.db.Write(func(tx *sqlite.Tx) (err error) {
		found, err = extend(tx, r.id, expires)
		return err
	})
	if err != nil { // a file that cannot be written still answers repeats
		l.mu.Lock()
		defer l.mu.Unlock()
		l.repeats[r.id] = max(l.repeats[r.id], expires)
	}
	return found || err != nil
}

// reprieve returns the expiry that memory knows for a key which has expired in the file.
func (l *Ledger) reprieve(id int64, slot string, now int64) (expires int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t := l.tickets[slot]; t != nil {
		return l.expiry(t.retention)
	}
	if expires = l.repeats[id]; expires <= now {
		delete(l.repeats, id)
	}
	return expires
}

func forget(tx *sqlite.Tx, id int64) error {
	_, err := tx.Exec(`DELETE FROM claims WHERE id = ?`, id)
	return err
}

// pruneInBackground leaves the writer mostly to the claims, also when a whole
// day has expired, but hurries so as to drop at least two keys for each new one.
func (l *Ledger) pruneInBackground() {
	var before int64
	for pause := pruneEvery; l.sleep(pause); {
		more, err := l.prune()
		l.mu.Lock()
		issued := min(l.lastID-before, pruneBatch/2)
		before = l.lastID
		l.mu.Unlock()
		if pause = pruneEvery; err != nil {
			l.cfg.Logger.Warn("cannot prune the ledger", "path", l.cfg.Path, "error", err)
		} else if more {
			pause = prunePause - prunePause*time.Duration(issued)/(pruneBatch/2)
		}
	}
}

// prune forgets one batch of expired keys, and reports whether it was full.
func (l *Ledger) prune() (more bool, err error) {
	type key struct {
		id int64
		hashes
	}
	var expired []key
	err = l.db.Write(func(tx *sqlite.Tx) error {
		now, _ := l.clock()
		err := tx.Each(`SELECT id, key, round FROM claims WHERE expires <= ? ORDER BY expires LIMIT ?`, func(row sqlite.Scanner) error {
			var k key
			err := row.Scan(&k.id, &k.key, &k.round)
			expired = append(expired, k)
			return err
		}, now, pruneBatch)
		if err != nil {
			return err
		}
		for _, k := range expired {
			if expires := l.reprieve(k.id, k.slot(), now); expires > now {
				_, err = extend(tx, k.id, expires)
			} else {
				err = forget(tx, k.id)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return len(expired) == pruneBatch, err
}
