package gateway

import (
	"context"
	"errors"
	"strings"
	"time"

	"irca/gateway/state"
	"irca/gateway/store"
	"irca/identity"
	"irca/identity/det"
	"irca/internal/audit"
	"irca/internal/policy"
	"irca/internal/strictjson"
	"irca/internal/wire"
)

// revoke stores the denial before it records it: a log that fails must not keep access open.
func (g *gateway) revoke(r *request, in wire.RevokeRequest) (*wire.Change, error) {
	name, err := spell(in.Kind, in.Name)
	if err != nil {
		return nil, err
	}
	revoked, denial, err := g.state.Revoke(in.Kind, name)
	if err != nil {
		return nil, revocationRefusal(err, in.Kind, name)
	}
	g.Logger.Info("revoked", "kind", denial.Kind, "name", denial.Name, "revision", revoked.Revision)
	if err := errors.Join(g.audit.Commit(denialRecord(audit.Revoked, r, denial, revoked.Revision)), g.witness.update()); err != nil {
		return nil, wire.Refuse(wire.GatewayUnavailable, "%s is revoked, but that could not be recorded; free the gateway's disk and revoke it again", denial).Because(err.Error())
	}
	change := &wire.Change{Revision: revoked.Revision, Denial: &denial}
	if !g.inUse(r.state, denial) {
		change.Warning = "no enrolled node has this name now, so check its spelling; the denial holds if one comes to"
		if in.Kind == wire.KindOperator {
			change.Warning = "the policy has no such operator now, so check the spelling; the denial holds if it comes to"
		}
	}
	return g.awaitInstances(r, change, in.Wait), nil
}

func (g *gateway) unrevoke(r *request, in wire.RevokeRequest) (*wire.Change, error) {
	name, err := spell(in.Kind, in.Name)
	if err != nil {
		return nil, err
	}
	lifted, denial, err := g.state.Unrevoke(in.Kind, name, func(d wire.Denial) error {
		if holder, _ := identity.ParseHolder(d.Node); d.Kind == wire.KindOperator || holder == identity.Operator {
			if err := r.demandLocal("unrevoke an operator or an operator's key"); err != nil {
				return err
			}
		}
		return g.audit.Commit(denialRecord(audit.Unrevoked, r, d, g.state.Current().Revision+1))
	})
	if err != nil {
		return nil, revocationRefusal(err, in.Kind, name)
	}
	g.Logger.Info("unrevoked", "kind", denial.Kind, "name", denial.Name, "revision", lifted.Revision)
	change := &wire.Change{Revision: lifted.Revision, Denial: &denial}
	switch in.Kind {
	case wire.KindNode:
		change.Warning = "its old keys stay retired: start each instance from an empty --data with a new join token"
	case wire.KindOperator:
		change.Warning = "their old keys stay retired: they log in to an empty --data with a new join token"
	}
	return g.awaitInstances(r, change, in.Wait), nil
}

func denialRecord(event audit.Event, r *request, d wire.Denial, revision uint64) *audit.Record {
	record := r.record(event)
	record.ID, record.Detail, record.Revision = wire.NewID(), d.String(), revision
	if d.Kind == wire.KindDET {
		record.DET = d.Name
	}
	return record
}

// spell returns a name as checks will look it up, so that no spelling of it can miss.
func spell(kind wire.Kind, name string) (string, error) {
	var err error
	switch name = strings.TrimSpace(name); kind {
	case wire.KindDET:
		if claims, _, err := det.Inspect(name); err == nil {
			parsed, _ := strictjson.Parse(claims)
			name = parsed.Get("jti").Text()
		}
		if name = wire.Fold(name); !wire.IsHex(name, 32) {
			err = errors.New("give the DET itself, or its jti")
		}
	case wire.KindNode, wire.KindInstance:
		name = wire.Fold(name)
		err = wire.CheckName(name)
	case wire.KindOperator:
		name = wire.Fold(name)
		if err = wire.CheckName(name); name == identity.LocalOperator {
			err = errors.New("the local operator is whoever can read the gateway's directory, and cannot be revoked")
		}
	case wire.KindCapability:
		_, err = wire.ParseCapability(name)
	case wire.KindChannel:
		name, err = policy.Label(wire.Channel(name))
	case wire.KindRole, wire.KindTenant:
		name, err = policy.Label(name)
	default:
		return "", wire.Refuse(wire.Malformed, "%.40q is not a kind: use one of %v", kind, wire.Kinds())
	}
	if err != nil {
		return "", wire.Refuse(wire.Malformed, "%v", err)
	}
	return name, nil
}

func revocationRefusal(err error, kind wire.Kind, name string) error {
	switch {
	case errors.Is(err, store.ErrUnknownInstance), errors.Is(err, state.ErrNotRevoked):
		return wire.Refuse(wire.NotFound, "%s %s: %v; see `irca status`", kind, name, err)
	case errors.Is(err, store.ErrRetired):
		return wire.Refuse(wire.Revoked, "%s %s: %v, and never works again; enrol a new instance", kind, name, err)
	}
	return err
}

// inUse reports whether a denial names something that exists, so that a typing mistake does not pass for protection.
func (g *gateway) inUse(s *state.Snapshot, d wire.Denial) bool {
	if d.Kind == wire.KindOperator {
		_, ok := s.Policy.Operator(d.Name)
		return ok
	}
	return d.Kind == wire.KindDET || d.Kind == wire.KindInstance || g.registry.InUse(s.Policy, d)
}

// awaitInstances fills in who has acknowledged a change, once all have or the wait is over.
func (g *gateway) awaitInstances(r *request, change *wire.Change, wait wire.Wait) *wire.Change {
	ctx, cancel := context.WithTimeout(r.ctx, time.Duration(min(wait.WaitMillis, wire.MaxWait.Milliseconds()))*time.Millisecond)
	defer cancel()
	for pause := time.Millisecond; ctx.Err() == nil && !g.registry.Enforced(change.Revision); pause = min(2*pause, 16*time.Millisecond) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	change.Acknowledged, change.Behind = g.registry.Progress(change.Revision)
	return change
}
