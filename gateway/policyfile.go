package gateway

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"irca/gateway/state"
	"irca/internal/audit"
	"irca/internal/policy"
)

const policyPollInterval = 250 * time.Millisecond

func readPolicy(path string) (file state.PolicyFile, err error) {
	if file.Text, err = policy.ReadFile(path); err == nil {
		file.Policy, err = policy.Parse(path, file.Text)
	}
	return file, err
}

// A policyWatcher keeps the policy file in force. It polls the content, which
// works alike for editors that rename, for symlink swaps and for network disks.
type policyWatcher struct {
	path   string
	state  *state.State
	audit  *audit.Log
	logger *slog.Logger

	seen     reading // at the last poll
	handled  reading // put in force, or rejected
	digest   string  // of the last file that was valid
	recorded string  // the last policy digest in the audit log
	problem  atomic.Pointer[string]

	superseded bool // that is the problem, and it ends if another gateway puts the file back in force
}

// A reading is the hash of a file's content, or else why there is none.
type reading struct {
	sum     [sha256.Size]byte
	failure string
}

func readingOf(text []byte, err error) reading {
	if err != nil {
		return reading{failure: err.Error()}
	}
	return reading{sum: sha256.Sum256(text)}
}

func (w *policyWatcher) poll() error {
	text, err := policy.ReadFile(w.path)
	// The first half of a file can be a valid policy that lacks its restrictions,
	// so only what two polls in a row have seen counts.
	before, isBack := w.seen, w.superseded && w.digest == w.state.Current().Policy.Digest
	if w.seen = readingOf(text, err); w.seen != before || w.seen == w.handled && !isBack {
		return w.record(w.state.Current()) // which another gateway may have loaded
	}
	file := state.PolicyFile{Text: text, Replaces: w.digest}
	if err == nil {
		file.Policy, err = policy.Parse(w.path, text)
	}
	if err == nil {
		if err = w.apply(file); !errors.Is(err, state.ErrTrustDomain) {
			return err
		}
		err = fmt.Errorf("%s: %w", w.path, err)
	}
	return w.reject(w.seen, err)
}

func (w *policyWatcher) reject(file reading, err error) error {
	w.handled, w.superseded = file, errors.Is(err, state.ErrSuperseded)
	problem := err.Error()
	w.problem.Store(&problem)
	w.logger.Error("the policy file was not loaded, and the old policy stays", "error", problem)
	return w.audit.Append(&audit.Record{Event: audit.PolicyRejected, Detail: problem})
}

func (w *policyWatcher) apply(file state.PolicyFile) (err error) {
	w.recorded = cmp.Or(w.recorded, w.state.Current().Policy.Digest) // the gateway's start recorded the first
	if err := w.state.Refresh(); err != nil {
		return err
	}
	loaded := w.state.Current()
	if file.Policy.Digest == loaded.Policy.Digest {
		err = w.state.KeepPolicy(file)
	} else {
		loaded, err = w.state.SetPolicy(file)
	}
	if errors.Is(err, state.ErrSuperseded) {
		w.digest = file.Policy.Digest
		return w.reject(readingOf(file.Text, nil), fmt.Errorf("%s: %w", w.path, err))
	}
	if err == nil {
		err = w.record(loaded) // also after an attempt that stored it and then failed
	}
	if err != nil {
		return err
	}
	w.handled, w.digest, w.superseded = readingOf(file.Text, nil), file.Policy.Digest, false
	w.problem.Store(new(string))
	return nil
}

// record puts a policy in this gateway's log, unless it is the last one there.
func (w *policyWatcher) record(loaded *state.Snapshot) error {
	if loaded.Policy.Digest == w.recorded {
		return nil
	}
	w.logger.Info("policy loaded", "digest", loaded.Policy.Digest, "revision", loaded.Revision)
	err := w.audit.Commit(&audit.Record{Event: audit.PolicyLoaded, PolicyDigest: loaded.Policy.Digest, Revision: loaded.Revision})
	if err == nil {
		w.recorded = loaded.Policy.Digest
	}
	return err
}
