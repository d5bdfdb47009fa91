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
	pruneBatch = 128 // keys in one write, which claims wait behind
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

func extend(tx *sqlite.Tx, id, expires int64) error {
	_, err := tx.Exec(`UPDATE claims SET expires = ?2 WHERE id = ?1 AND expires < ?2`, id, expires)
	return err
}

func (l *Ledger) noteRepeat(id, expires int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.repeats[id] = max(l.repeats[id], expires)
}

// reprieve returns the expiry that memory knows for a key which has expired in the file.
func (l *Ledger) reprieve(id, now int64) (expires int64) {
	if t := l.ticket(id); t != nil {
		return l.expiry(t.retention)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if expires = l.repeats[id]; expires <= now {
		delete(l.repeats, id)
	}
	return expires
}

func forget(tx *sqlite.Tx, id int64) error {
	_, err := tx.Exec(`DELETE FROM claims WHERE id = ?`, id)
	return err
}

func (l *Ledger) pruneInBackground() {
	for pause := pruneEvery; l.sleep(pause); {
		pause = pruneEvery
		if more, err := l.prune(); err != nil {
			l.cfg.Logger.Warn("cannot prune the ledger", "path", l.cfg.Path, "error", err)
		} else if more {
			pause = 0
		}
	}
}

// prune forgets one batch of expired keys, and reports whether it was full.
func (l *Ledger) prune() (more bool, err error) {
	var expired []int64
	err = l.db.Write(func(tx *sqlite.Tx) (err error) {
		now, _ := l.clock()
		if expired, err = selectIDs(tx, `SELECT id FROM claims WHERE expires <= ? ORDER BY expires LIMIT ?`, now, pruneBatch); err != nil {
			return err
		}
		for _, id := range expired {
			if expires := l.reprieve(id, now); expires > now {
				err = extend(tx, id, expires)
			} else {
				err = forget(tx, id)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return len(expired) == pruneBatch, err
}
