package gateway

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"irca/gateway/evidence"
	"irca/gateway/state"
	"irca/gateway/store"
	"irca/internal/api"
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
	sender := evidence.Sender{
		Node: r.peer.Name, Instance: r.peer.Instance, Key: key,
		Revoked: r.state.Denials.HasInstance(r.peer.Name, r.peer.Instance),
	}
	if g.sharing != nil && len(batch) > 0 {
		return g.acceptSharedAudit(r, sender, batch)
	}
	after, err := g.mirrors.Accept(sender, batch)
	return wire.Shipped{After: after}, err
}

// acceptSharedAudit is for a sender that may have shipped to another gateway before.
// The store says how far any of them has had its log.
func (g *gateway) acceptSharedAudit(r *request, sender evidence.Sender, batch []byte) (shipped wire.Shipped, err error) {
	if after, err := strconv.ParseUint(r.url.Query().Get(api.AfterParameter), 10, 64); err == nil {
		sender.After = &after
	}
	key := "mirrored " + sender.Instance
	seq := func(note []byte) uint64 {
		n, _ := strconv.ParseUint(string(note), 10, 64) // 0 if there is none
		return n
	}
	note, err := g.store.Note(key)
	if err != nil {
		return shipped, err
	}
	sender.Mirrored = seq(note)
	if shipped.After, err = g.mirrors.Accept(sender, batch); err != nil || shipped.After <= sender.Mirrored {
		return shipped, err
	}
	return shipped, g.store.EditNote(key, func(old []byte) ([]byte, time.Time, error) {
		return strconv.AppendUint(nil, max(seq(old), shipped.After), 10), g.Now().Add(cmp.Or(g.AuditRetention, audit.DefaultRetention)), nil
	})
}

// AuditKeys are the keys that should sign the logs, as a gateway's store has them.
type AuditKeys struct {
	store *store.Store
	own   ed25519.PublicKey
}

// OpenAuditKeys opens the store in database, or else in dataDir, whether or not
// a gateway is running on it. It returns nil if there is none.
func OpenAuditKeys(dataDir string, database *store.Database, now func() time.Time) (*AuditKeys, error) {
	if database == nil && !exists(filepath.Join(dataDir, store.FileName)) {
		return nil, nil
	}
	s, err := openExisting(dataDir, database)
	if err != nil {
		return nil, err
	}
	mesh, err := s.Mesh(0)
	if err == nil && mesh == nil {
		err = errors.New("the store holds no mesh")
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
