package store

import (
	"database/sql"
	"errors"
	"time"

	"irca/internal/postgres"
	"irca/internal/wire"
)

const approvalTables = `
CREATE TABLE approvals (
	id            TEXT PRIMARY KEY,
	identity      TEXT NOT NULL UNIQUE, -- the same for each repeat of the call
	state         TEXT NOT NULL,
	caller        TEXT NOT NULL,
	actor         TEXT NOT NULL,
	purpose       TEXT NOT NULL,
	capability    TEXT NOT NULL,
	schema_digest TEXT NOT NULL,
	params_digest TEXT NOT NULL,
	salt          TEXT NOT NULL,
	call          TEXT NOT NULL, -- '' once it is decided
	disclosed     TEXT NOT NULL, -- likewise
	filed         BIGINT NOT NULL,
	expires       BIGINT NOT NULL,
	operator      TEXT NOT NULL DEFAULT '',
	reason        TEXT NOT NULL DEFAULT '',
	decision      TEXT NOT NULL DEFAULT '', -- that spent it
	spent         BIGINT NOT NULL DEFAULT 0,
	announcements INTEGER NOT NULL DEFAULT 0, -- tried so far
	announce      BIGINT NOT NULL -- when to try next; 0 for never
);
CREATE INDEX approvals_by_caller ON approvals (caller, state);
`

// How many calls may wait for a person: of one caller, and of one of its users.
const (
	MaxPendingCalls     = 100
	MaxPendingUserCalls = 10
)

// The errors of approvals.
var (
	ErrNoApproval     = errors.New("there is no such approval, or it has expired")
	ErrTooManyPending = errors.New("the caller has too many calls that wait for approval")
	ErrUserHasTooMany = errors.New("the user has too many calls that wait for approval")
)

// An Approval is a wire.Approval with what operators are not shown.
type Approval struct {
	wire.Approval
	Identity, Salt string
	Disclosed      string // JSON
	Decision       string
	Spent          time.Time
	Announcements  int
	User           bool // its actor is one; only FileApproval reads it
}

const selectApprovals = `SELECT id, identity, state, caller, actor, purpose, capability, schema_digest, params_digest, salt, call, disclosed,
	filed, expires, operator, reason, decision, spent, announcements FROM approvals WHERE expires > ? AND `

func scanApproval(row scanner) (a Approval, err error) {
	var call string
	var filed, expires, spent int64
	err = row.Scan(&a.ID, &a.Identity, &a.State, &a.Caller, &a.Actor, &a.Purpose, &a.Capability, &a.SchemaDigest, &a.ParamsDigest, &a.Salt, &call, &a.Disclosed,
		&filed, &expires, &a.Operator, &a.Reason, &a.Decision, &spent, &a.Announcements)
	if errors.Is(err, sql.ErrNoRows) {
		return a, ErrNoApproval
	}
	if call != "" {
		a.Call = []byte(call)
	}
	a.Filed, a.Expires, a.Spent = time.Unix(filed, 0).UTC(), time.Unix(expires, 0).UTC(), time.Unix(spent, 0).UTC()
	return a, err
}

// FileApproval returns the approval that has fresh's identity. It stores fresh if there is none, or one that is void.
func (s *Store) FileApproval(fresh Approval, void func(Approval) bool) (a Approval, err error) {
	now := fresh.Filed.Unix()
	find := func(tx transaction) (Approval, error) {
		return scanApproval(tx.QueryRow(selectApprovals+`identity = ?`, now, fresh.Identity))
	}
	err = s.write(func(tx transaction) (err error) {
		if a, err = find(tx); err == nil && !void(a) || err != nil && !errors.Is(err, ErrNoApproval) {
			return err
		}
		if _, err := tx.Exec(`DELETE FROM approvals WHERE identity = ? AND (id = ? OR expires <= ?)`, fresh.Identity, a.ID, now); err != nil {
			return err
		}
		var pending, ofActor int
		if err := tx.QueryRow(`SELECT count(*), count(CASE WHEN actor = ? THEN 1 END) FROM approvals WHERE caller = ? AND state = 'pending' AND expires > ?`,
			fresh.Actor, fresh.Caller, now).Scan(&pending, &ofActor); err != nil {
			return err
		}
		if fresh.User && ofActor >= MaxPendingUserCalls {
			return ErrUserHasTooMany
		}
		if pending >= MaxPendingCalls {
			return ErrTooManyPending
		}
		if _, err := tx.Exec(`INSERT INTO approvals (id, identity, state, caller, actor, purpose, capability, schema_digest, params_digest, salt, call, disclosed, filed, expires, announce)
			VALUES (?, ?, 'pending', ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (identity) DO NOTHING`,
			fresh.ID, fresh.Identity, fresh.Caller, fresh.Actor, fresh.Purpose, fresh.Capability, fresh.SchemaDigest, fresh.ParamsDigest, fresh.Salt,
			string(fresh.Call), fresh.Disclosed, now, fresh.Expires.Unix(), now); err != nil {
			return err
		}
		a, err = find(tx)
		return err
	})
	return a, err
}

// Approval returns one that has not expired, or ErrNoApproval.
func (s *Store) Approval(id string, now time.Time) (a Approval, err error) {
	err = s.read(func(tx transaction) (err error) {
		a, err = scanApproval(tx.QueryRow(selectApprovals+`id = ?`, now.Unix(), id))
		return err
	})
	return a, err
}

// PendingApprovals returns those that wait for a person, oldest first.
func (s *Store) PendingApprovals(now time.Time) ([]Approval, error) {
	return s.approvals(`state = 'pending' ORDER BY filed, id`, now.Unix())
}

// UnannouncedApprovals returns some of the pending ones whose announcement is due.
func (s *Store) UnannouncedApprovals(now time.Time, limit int) ([]Approval, error) {
	return s.approvals(`state = 'pending' AND announce BETWEEN 1 AND ? ORDER BY announce LIMIT ?`, now.Unix(), now.Unix(), limit)
}

func (s *Store) approvals(condition string, args ...any) (all []Approval, err error) {
	err = s.read(func(tx transaction) error {
		return tx.Each(selectApprovals+condition, func(row scanner) error {
			a, err := scanApproval(row)
			all = append(all, a)
			return err
		}, args...)
	})
	return all, err
}

// changed runs a conditional write, and reports whether its condition held.
// Each step of an approval is one, so only one of any number of rivals takes it.
func (s *Store) changed(query string, args ...any) (bool, error) {
	rows, err := s.writeOne(postgres.Everything, query, args...)
	return err == nil && rows > 0, err
}

// DecideApproval gives a pending approval a's state, operator, reason and expiry, and drops its arguments.
func (s *Store) DecideApproval(a wire.Approval, now time.Time) (bool, error) {
	return s.changed(`UPDATE approvals SET state = ?, operator = ?, reason = ?, expires = ?, call = '', disclosed = '' WHERE id = ? AND state = 'pending' AND expires > ?`,
		string(a.State), a.Operator, a.Reason, a.Expires.Unix(), a.ID, now.Unix())
}

// SpendApproval gives a granted approval to one decision, which may ask again if the answer was lost.
func (s *Store) SpendApproval(capability string, spend wire.Spend, now time.Time) (bool, error) {
	return s.changed(`UPDATE approvals SET state = 'spent', decision = ?, spent = ? WHERE id = ? AND capability = ? AND caller = ? AND expires > ?
		AND (state = 'approved' OR state = 'spent' AND decision = ?)`,
		spend.DecisionID, now.Unix(), spend.ApprovalID, capability, spend.Caller, now.Unix(), spend.DecisionID)
}

// RestoreApproval undoes SpendApproval, for a decision whose call did not run.
func (s *Store) RestoreApproval(capability string, spend wire.Spend) (bool, error) {
	return s.changed(`UPDATE approvals SET state = 'approved', decision = '', spent = 0 WHERE id = ? AND capability = ? AND state = 'spent' AND decision = ?`,
		spend.ApprovalID, capability, spend.DecisionID)
}

// BeginAnnouncement takes a's next attempt, and sets the time of the one after it.
func (s *Store) BeginAnnouncement(a Approval, next time.Time) (bool, error) {
	return s.changed(`UPDATE approvals SET announcements = announcements + 1, announce = ? WHERE id = ? AND announcements = ? AND announce != 0`, next.Unix(), a.ID, a.Announcements)
}

// EndAnnouncements says that an announcement has arrived.
func (s *Store) EndAnnouncements(id string) error {
	_, err := s.changed(`UPDATE approvals SET announce = 0 WHERE id = ?`, id)
	return err
}

// DropApproval deletes one whose last step could not be recorded.
func (s *Store) DropApproval(id string) error {
	_, err := s.changed(`DELETE FROM approvals WHERE id = ?`, id)
	return err
}

// PruneApprovals deletes those that have expired.
func (s *Store) PruneApprovals(now time.Time) error {
	_, err := s.changed(`DELETE FROM approvals WHERE expires <= ?`, now.Unix())
	return err
}
