package gateway

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"irca/gateway/evidence"
	"irca/gateway/state"
	"irca/gateway/store"
	"irca/internal/audit"
	"irca/internal/wire"
)

// acceptAudit takes a batch of the log of the instance that the certificate names.
func (g *gateway) acceptAudit(r *request, batch []byte) (any, error) {
	key, err := g.store.InstanceKey(r.peer.Name, r.peer.Instance)
	if errors.Is(err, store.ErrUnknownInstance) {
		return nil, wire.Refuse(wire.PolicyDenied, "%v; start it with a new join token", err)
	} else if err != nil {
		return nil, err
	}
	after, err := g.mirrors.Accept(evidence.Sender{
		Node: r.peer.Name, Instance: r.peer.Instance, Key: key,
		Revoked: r.state.Denials.HasInstance(r.peer.Name, r.peer.Instance),
	}, batch)
	return wire.Shipped{After: after}, err
}

// AuditKeys are the keys that should sign the logs, as a gateway's store has them.
type AuditKeys struct {
	store *store.Store
	own   ed25519.PublicKey
}

// OpenAuditKeys opens the store in dataDir, whether or not a gateway is running
// on it. It returns nil if there is none.
func OpenAuditKeys(dataDir string, now func() time.Time) (*AuditKeys, error) {
	path := filepath.Join(dataDir, store.FileName)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	s, err := store.Open(path)
	if err != nil {
		return nil, err
	}
	mesh, err := s.Mesh(0)
	if err == nil && mesh == nil {
		err = fmt.Errorf("%s holds no mesh", path)
	}
	var st *state.State
	if err == nil {
		st, err = state.Open(s, state.PolicyFile{}, now)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return &AuditKeys{s, st.Current().Keys.Audit.Public().(ed25519.PublicKey)}, nil
}

// Of returns the key of the log with the given name, or nil if the store has none.
func (k *AuditKeys) Of(name string) ([]byte, error) {
	if name == audit.GatewayName {
		return k.own, nil
	}
	dot := strings.LastIndexByte(name, '.')
	key, err := k.store.InstanceKey(name[:max(dot, 0)], name[dot+1:])
	if errors.Is(err, store.ErrUnknownInstance) {
		return nil, nil
	}
	return key, err
}

// Close closes the store.
func (k *AuditKeys) Close() error { return k.store.Close() }
