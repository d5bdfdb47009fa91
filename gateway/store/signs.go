package store

import (
	"bytes"
	"encoding/gob"
	"time"
)

// signTable has a row for each batch. With one for each instance, the heartbeats of 100,000 kept the database busy.
// It is unlogged because the next roll call fills it again.
const signTable = `
DROP TABLE signs;
CREATE UNLOGGED TABLE signs (change BIGINT PRIMARY KEY, gateway TEXT NOT NULL, sent TIMESTAMPTZ NOT NULL, batch BYTEA NOT NULL);
ALTER TABLE signs ALTER batch SET STORAGE EXTERNAL -- uncompressed
`

// KeepSigns is longer than a silent instance is waited for.
const KeepSigns = 10 * time.Minute

// A Sign is the latest sign of life that one gateway has from an instance.
type Sign struct {
	Node, Instance, Boot string
	Revision             uint64
	Left                 bool
	Age                  time.Duration // and no time of day, so that the gateways' clocks need not agree
}

// A SignBatch is what a gateway has to tell the others.
type SignBatch struct {
	Signs    []Sign
	Urgent   bool // they are told at once
	RollCall bool // it has all of the gateway's signs, and replaces its earlier batches
}

// ShareSigns stores a gateway's signs.
func (s *Store) ShareSigns(gateway string, batch SignBatch) error {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(batch.Signs); err != nil {
		return err
	}
	return s.writeUnder("signs", func(tx transaction) error {
		if batch.RollCall {
			if _, err := tx.Exec(`DELETE FROM signs WHERE gateway = ?`, gateway); err != nil {
				return err
			}
		}
		_, err := tx.Exec(`INSERT INTO signs VALUES (nextval('changes'), ?, now(), ?)`, gateway, encoded.Bytes())
		if err == nil && batch.Urgent {
			_, err = tx.Exec(`NOTIFY irca`)
		}
		return err
	})
}

// signsAfter returns the signs of other gateways after a change, and the last change among them.
func signsAfter(tx transaction, gateway string, change int64) (signs []Sign, last int64, err error) {
	last = change
	err = tx.Each(`SELECT change, clock_timestamp() - sent, batch FROM signs WHERE change > ? AND gateway != ? ORDER BY change`, func(row scanner) error {
		var (
			age     time.Duration
			encoded []byte
			batch   []Sign
		)
		if err := row.Scan(&last, &age, &encoded); err != nil {
			return err
		}
		err := gob.NewDecoder(bytes.NewReader(encoded)).Decode(&batch)
		for i := range batch {
			batch[i].Age += age
		}
		signs = append(signs, batch...)
		return err
	}, change, gateway)
	return signs, last, err
}

func (s *Store) pruneSigns() error {
	return s.writeUnder("signs", func(tx transaction) error {
		_, err := tx.Exec(`DELETE FROM signs WHERE sent < now() - ?::interval`, KeepSigns)
		return err
	})
}
