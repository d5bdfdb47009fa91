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
	recorded string  // the last policy digest in the audit log
	problem  atomic.Pointer[string]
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
	before := w.seen
	if w.seen = readingOf(text, err); w.seen != before || w.seen == w.handled {
		return nil
	}
	file := state.PolicyFile{Text: text}
	if err == nil {
		file.Policy, err = policy.Parse(w.path, text)
	}
	if err == nil {
		if err = w.apply(file); !errors.Is(err, state.ErrTrustDomain) {
			return err
		}
		err = fmt.Errorf("%s: %w", w.path, err)
	}
	w.handled = w.seen
	problem := err.Error()
	w.problem.Store(&problem)
	w.logger.Error("the policy file was not loaded, and the old policy stays", "error", problem)
	return w.audit.Append(&audit.Record{Event: audit.PolicyRejected, Detail: problem})
}

func (w *policyWatcher) apply(file state.PolicyFile) (err error) {
	loaded := w.state.Current()
	w.recorded = cmp.Or(w.recorded, loaded.Policy.Digest) // the gateway's start recorded the first
	if file.Policy.Digest != loaded.Policy.Digest {
		if loaded, err = w.state.SetPolicy(file); err != nil {
			return err
		}
	}
	if loaded.Policy.Digest != w.recorded { // also after an attempt that stored it and then failed
		w.logger.Info("policy loaded", "digest", loaded.Policy.Digest, "revision", loaded.Revision)
		if err := w.audit.Commit(&audit.Record{Event: audit.PolicyLoaded, PolicyDigest: loaded.Policy.Digest, Revision: loaded.Revision}); err != nil {
			return err
		}
	}
	w.handled, w.recorded = readingOf(file.Text, nil), loaded.Policy.Digest
	w.problem.Store(new(string))
	return nil
}
