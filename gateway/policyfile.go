package gateway

import (
	"bytes"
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

	seen    []byte // at the last poll
	handled []byte // put in force, or rejected
	problem atomic.Pointer[string]
}

func (w *policyWatcher) poll() error {
	text, err := policy.ReadFile(w.path)
	// The first half of a file can be a valid policy that lacks its restrictions,
	// so only what two polls in a row have seen counts.
	settled := bytes.Equal(text, w.seen)
	w.seen = text
	if !settled || w.handled != nil && bytes.Equal(text, w.handled) {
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
	w.handled = append([]byte{}, text...)
	problem := err.Error()
	w.problem.Store(&problem)
	w.logger.Error("the policy file was not loaded, and the old policy stays", "error", problem)
	return w.audit.Append(&audit.Record{Event: audit.PolicyRejected, Detail: problem})
}

func (w *policyWatcher) apply(file state.PolicyFile) error {
	if file.Policy.Digest != w.state.Current().Policy.Digest {
		loaded, err := w.state.SetPolicy(file)
		if err != nil {
			return err
		}
		w.logger.Info("policy loaded", "digest", loaded.Policy.Digest, "revision", loaded.Revision)
		if err := w.audit.Commit(&audit.Record{Event: audit.PolicyLoaded, PolicyDigest: loaded.Policy.Digest, Revision: loaded.Revision}); err != nil {
			return err
		}
	}
	w.handled = file.Text
	w.problem.Store(new(string))
	return nil
}
