package semantic

import (
	"irca/gateway/search/vector"
	"irca/internal/sqlite"
)

// FileName is the cache of vectors in the gateway's data directory. Losing it costs only time.
const FileName = "vectors.db"

const vectorTable = `
CREATE TABLE vectors (
	model  TEXT NOT NULL,
	digest BLOB NOT NULL, -- SHA-256 of the text
	vector BLOB NOT NULL,
	PRIMARY KEY (model, digest)
)`

// A cache is one model's part of the file.
type cache struct {
	db      *sqlite.DB
	model   string
	foreign int // rows of other models, when it was opened
}

// openCache also returns what is stored for model, less any damaged row.
func openCache(path, model string) (*cache, map[vector.Key]vector.Vector, error) {
	db, err := sqlite.Open(path, []string{vectorTable})
	if err != nil {
		return nil, nil, err
	}
	c, stored := &cache{db: db, model: model}, map[vector.Key]vector.Vector{}
	err = db.Read(func(tx *sqlite.Tx) error {
		return tx.Each(`SELECT model = ?, digest, vector FROM vectors`, func(row sqlite.Scanner) error {
			var ours bool
			var key, data []byte
			if err := row.Scan(&ours, &key, &data); err != nil {
				return err
			}
			if !ours {
				c.foreign++
			} else if v, err := vector.Parse(data); err == nil && len(key) == len(vector.Key{}) {
				stored[vector.Key(key)] = v
			}
			return nil
		}, model)
	})
	if err != nil {
		db.Close()
		return nil, nil, err
	}
	return c, stored, nil
}

func (c *cache) add(vectors map[vector.Key]vector.Vector) error {
	return c.db.Write(func(tx *sqlite.Tx) error {
		for key, v := range vectors {
			if _, err := tx.Exec(`INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)`, c.model, key[:], v.Bytes()); err != nil {
				return err
			}
		}
		return nil
	})
}

// keep drops other models' vectors, and those of this one that are not wanted.
func (c *cache) keep(wanted map[vector.Key]bool) error {
	return c.db.Write(func(tx *sqlite.Tx) error {
		var unwanted []int64
		err := tx.Each(`SELECT rowid, model = ?, digest FROM vectors`, func(row sqlite.Scanner) error {
			var id int64
			var ours bool
			var key []byte
			err := row.Scan(&id, &ours, &key)
			if !ours || len(key) != len(vector.Key{}) || !wanted[vector.Key(key)] {
				unwanted = append(unwanted, id)
			}
			return err
		}, c.model)
		for i := 0; i < len(unwanted) && err == nil; i++ {
			_, err = tx.Exec(`DELETE FROM vectors WHERE rowid = ?`, unwanted[i])
		}
		return err
	})
}
