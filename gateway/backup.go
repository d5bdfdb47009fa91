package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"irca/gateway/state"
	"irca/gateway/store"
	"irca/identity"
	"irca/identity/det"
	"irca/internal/audit"
	"irca/internal/datadir"
	"irca/internal/wire"
)

// Backup writes the store in database, or else in dataDir, to a new file, whether or not a gateway is running on it.
func Backup(dataDir string, database *store.Database, file string) error {
	if database == nil {
		path, err := existingFile(dataDir)
		if err != nil {
			return err
		}
		return store.BackupFile(path, file)
	}
	s, err := store.InspectShared(*database)
	if err != nil {
		return err
	}
	return errors.Join(s.Backup(file), s.Close())
}

// RestoreConfig configures Restore.
type RestoreConfig struct {
	DataDir  string
	Database *store.Database // an empty one to restore into, or nil
	Backup   string
	Reason   string // for the audit log

	// Revocations is the latest copy of the gateway's revocations.json, if the
	// one in DataDir is lost. Without either, LoseRevocations must be set.
	Revocations     string
	LoseRevocations bool

	OtherDataDirs []string // of the mesh's other gateways, whose logs have their own decisions, and whose revocations may be later

	Now func() time.Time
}

// Restored describes a restore.
type Restored struct {
	Revision        uint64 `json:"revision"`
	Denials         int    `json:"denials"`
	LostRevocations bool   `json:"lost_revocations"`
	LostKeys        bool   `json:"lost_keys"`           // there was no log to tell where later idempotency keys went
	OldStore        string `json:"old_store,omitempty"` // where it was moved to
}

// Restore makes a backup the store of a stopped gateway. Revocations made since
// stay in force. The issuing CA and the DET key are replaced and join tokens
// dropped, so nothing that was spent, rotated out or revoked comes back to life.
func Restore(config RestoreConfig) (restored Restored, err error) {
	if err := checkOwner(config.DataDir, os.Geteuid()); err != nil {
		return restored, err
	}
	lock, err := datadir.Lock(config.DataDir)
	if err != nil {
		return restored, fmt.Errorf("stop the gateway first: %w", err)
	}
	defer lock.Close()
	if config.Database == nil && IsShared(config.DataDir) {
		return restored, errNeedsDatabase(config.DataDir)
	}
	witnessPath := cmp.Or(config.Revocations, filepath.Join(config.DataDir, witnessFile))
	latest, err := readWitness(witnessPath)
	if err != nil {
		return restored, err
	}
	if latest != nil || config.Revocations == "" { // a file that was asked for must be there
		if latest, err = latestWitness(latest, config.OtherDataDirs); err != nil {
			return restored, err
		}
	}
	if restored.LostRevocations = latest == nil; restored.LostRevocations && (!config.LoseRevocations || config.Revocations != "") {
		return restored, fmt.Errorf("%s is missing, so revocations made after the backup would be undone: "+
			"pass its latest copy with --revocations, or pass --lose-revocations and revoke them again", witnessPath)
	}

	_, err = os.Stat(AuditDir(config.DataDir))
	restored.LostKeys = err != nil && len(config.OtherDataDirs) == 0 // each of which must have a log

	// All is prepared beside the store, so a restore that fails changes nothing.
	work, err := os.MkdirTemp(config.DataDir, "restoring-")
	if err != nil {
		return restored, err
	}
	defer os.RemoveAll(work)
	revived, err := revive(config, filepath.Join(work, store.FileName), latest)
	if err != nil {
		return restored, fmt.Errorf("%s: %w", config.Backup, err)
	}
	restored.Revision, restored.Denials = revived.Revision, revived.Denials.Len()
	if config.Database != nil {
		if err := restoreToDatabase(filepath.Join(work, store.FileName), config); err != nil {
			return restored, err
		}
	}
	if err := recordRestore(config, revived, restored.LostRevocations); err != nil {
		return restored, err
	}
	if restored.OldStore, err = setStoreAside(config.DataDir, config.Now()); err != nil || config.Database != nil {
		return restored, err
	}
	if err := os.Rename(filepath.Join(work, store.FileName), filepath.Join(config.DataDir, store.FileName)); err != nil {
		return restored, err
	}
	return restored, witnessRestore(config.DataDir, revived)
}

// witnessRestore leaves what shows an old store that is copied in before the gateway's first start.
func witnessRestore(dir string, revived *state.Snapshot) error {
	s, err := store.Open(filepath.Join(dir, store.FileName))
	if err != nil {
		return err
	}
	w, err := openWitness(dir, nil, s, revived)
	if err == nil {
		err = w.update()
	}
	return errors.Join(err, s.Close())
}

// checkOwner stops root from filling another user's directory with files that a gateway run by that user cannot open.
func checkOwner(dir string, user int) error {
	if info, err := os.Stat(dir); err == nil && user == 0 {
		if owner := info.Sys().(*syscall.Stat_t).Uid; owner != 0 {
			return fmt.Errorf("%s belongs to user %d, who could not open what root restores: "+
				"let that user read the backup, and run this as them, as with `runuser -u irca -- irca restore`", dir, owner)
		}
	}
	return nil
}

func restoreToDatabase(path string, config RestoreConfig) error {
	file, err := store.Open(path)
	if err != nil {
		return err
	}
	if err := errors.Join(copyToDatabase(file, *config.Database), file.Close()); err != nil {
		return err
	}
	return markShared(config.DataDir)
}

func revive(config RestoreConfig, path string, latest *witness) (_ *state.Snapshot, err error) {
	if err := datadir.CopyFile(path, config.Backup); err != nil {
		return nil, err
	}
	s, err := store.Open(path)
	if err != nil {
		return nil, fmt.Errorf("not a file from `irca backup`: %w", err)
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	own, err := s.Revocations(store.Position{})
	if own == nil || err != nil {
		return nil, cmp.Or(err, errors.New("not a file from `irca backup`: it holds no mesh"))
	}
	st, err := state.Open(s, state.PolicyFile{}, config.Now)
	if err != nil {
		return nil, err
	}
	switch {
	case latest != nil && latest.Mesh != identity.PinOf(st.Current().Keys.Root.Cert):
		return nil, errors.New("it is of another mesh than the revocations: restore it into an empty --data")
	case latest != nil && latest.Revision >= own.Revision:
		own = &latest.Revocations
	case latest != nil && !config.LoseRevocations:
		return nil, errors.New("it is newer than the copy of the revocations, which therefore shows nothing: pass a later copy, or --lose-revocations")
	}
	// Sidecars may have seen revisions that nothing here remembers. None has seen this one.
	own.Revision = max(own.Revision, uint64(config.Now().UnixMilli()))
	if err := s.Revive(*own); err != nil {
		return nil, err
	}
	for _, dir := range config.OtherDataDirs {
		if err := placeKeysAgain(s, AuditDir(dir), config.Now()); err != nil {
			return nil, err
		}
	}
	if err := placeKeysAgain(s, AuditDir(config.DataDir), config.Now()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return st.Rotate(true)
}

// placeKeysAgain reads from the gateway's log where idempotency keys went, so that
// one that the backup lacks cannot run a second time at another replica.
func placeKeysAgain(s *store.Store, log string, now time.Time) error {
	const batch = 10_000
	var grants []store.PastGrant
	for r, err := range audit.Records(log, audit.Filter{Events: []audit.Event{audit.Granted}, Since: now.Add(-store.PlacementLifetime)}) {
		if _, damaged := errors.AsType[*audit.Damage](err); err != nil && !damaged {
			return err
		}
		if r.Key == "" || r.Key == det.KeyHash(r.ID) { // a read, or a key of the egress's own
			continue
		}
		owner := wire.Owner(r.Caller, wire.Behalf{Actor: r.Actor, User: r.User}.UserName())
		grants = append(grants, store.PastGrant{Key: store.PlacementKey(owner, r.Capability, r.Key), Caller: r.Caller, Instance: r.Instance, Time: r.Time})
		if len(grants) == batch {
			if err := s.PlaceAgain(grants); err != nil {
				return err
			}
			grants = grants[:0]
		}
	}
	return s.PlaceAgain(grants)
}

func recordRestore(config RestoreConfig, revived *state.Snapshot, lostRevocations bool) error {
	// Nothing may be pruned here: the gateway's flags say what to keep.
	log, err := audit.Open(audit.Config{Dir: AuditDir(config.DataDir), Name: "gateway", Key: revived.Keys.Audit, Retention: math.MaxInt64, MaxBytes: math.MaxInt64, Now: config.Now})
	if err != nil {
		return err
	}
	detail := "later revocations were kept"
	if lostRevocations {
		detail = "later revocations were lost"
	}
	record := &audit.Record{
		Event: audit.Restored, Caller: identity.OperatorHolder(identity.LocalOperator), OSUser: osUser(), Purpose: config.Reason,
		PolicyDigest: revived.Policy.Digest, Revision: revived.Revision, Detail: detail,
	}
	return errors.Join(log.Commit(record), log.Close())
}
