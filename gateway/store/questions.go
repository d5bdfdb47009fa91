package store

import (
	"database/sql"
	"errors"
	"time"
)

// Gateways on a shared store ask each other about their logs through it, so that none needs a way to reach another.
const questionTables = `
CREATE TABLE gateways (name TEXT PRIMARY KEY, seen TIMESTAMPTZ NOT NULL);
CREATE UNLOGGED TABLE questions (id TEXT PRIMARY KEY, asker TEXT NOT NULL, body BYTEA NOT NULL, asked TIMESTAMPTZ NOT NULL);
CREATE UNLOGGED TABLE answers (question TEXT REFERENCES questions ON DELETE CASCADE, gateway TEXT, body BYTEA NOT NULL, PRIMARY KEY (question, gateway));
CREATE TRIGGER asked AFTER INSERT ON questions EXECUTE FUNCTION announce();
`

const (
	// AttendInterval is how often a gateway should call Attend.
	AttendInterval = 2 * time.Second

	keepGateways  = 24 * time.Hour
	keepQuestions = time.Minute
)

func (s *Store) converse(query string, args ...any) error {
	return s.writeUnder("questions", func(tx transaction) error {
		_, err := tx.Exec(query, args...)
		return err
	})
}

// Attend notes that a gateway is running.
func (s *Store) Attend(gateway string) error {
	return s.converse(`INSERT INTO gateways VALUES (?, now()) ON CONFLICT (name) DO UPDATE SET seen = excluded.seen`, gateway)
}

// Ask puts a question to the other gateways.
func (s *Store) Ask(gateway, id string, body []byte) error {
	return s.converse(`INSERT INTO questions VALUES (?, ?, ?, now())`, id, gateway, body)
}

// NextQuestion returns one that a gateway has yet to answer. The id is empty if there is none.
func (s *Store) NextQuestion(gateway string) (id string, body []byte, err error) {
	err = s.read(func(tx transaction) error {
		return tx.QueryRow(`SELECT id, body FROM questions WHERE asker != ? AND id NOT IN (SELECT question FROM answers WHERE gateway = ?) ORDER BY asked LIMIT 1`,
			gateway, gateway).Scan(&id, &body)
	})
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return id, body, err
}

// Answer stores a gateway's answer, unless the question is gone.
func (s *Store) Answer(gateway, id string, body []byte) error {
	return s.converse(`INSERT INTO answers SELECT id, ?, ? FROM questions WHERE id = ? ON CONFLICT DO NOTHING`, gateway, body, id)
}

// An Answer is what has come from a gateway that ran in the last day.
type Answer struct {
	Gateway string
	Running bool
	Body    []byte // nil until it answers
}

// Answers returns one for each gateway but the one that asked.
func (s *Store) Answers(gateway, id string) (answers []Answer, err error) {
	err = s.read(func(tx transaction) error {
		return tx.Each(`SELECT name, seen > now() - ?::interval, body FROM gateways LEFT JOIN answers ON gateway = name AND question = ? WHERE name != ? ORDER BY name`,
			func(row scanner) error {
				var a Answer
				err := row.Scan(&a.Gateway, &a.Running, &a.Body)
				answers = append(answers, a)
				return err
			}, 3*AttendInterval, id, gateway)
	})
	return answers, err
}

func (s *Store) pruneQuestions() error {
	return errors.Join(
		s.converse(`DELETE FROM questions WHERE asked < now() - ?::interval`, keepQuestions),
		s.converse(`DELETE FROM gateways WHERE seen < now() - ?::interval`, keepGateways))
}
