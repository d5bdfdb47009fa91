package gateway

import (
	"irca/gateway/state"
	"irca/internal/audit"
	"irca/internal/wire"
)

func (g *gateway) rotate(r *request, in wire.RotateRequest) (*wire.Change, error) {
	rotated, err := g.state.Rotate(in.Leaked)
	if err == nil {
		err = g.recordRotation(r.record(audit.Rotated), rotated, in.Leaked)
	}
	if err != nil {
		return nil, err
	}
	return g.awaitInstances(r, &wire.Change{Revision: rotated.Revision}, in.Wait), nil
}

func (g *gateway) rotateIfDue() error {
	rotated, err := g.state.RotateIfDue()
	if rotated == nil || err != nil {
		return err
	}
	return g.recordRotation(&audit.Record{Event: audit.Rotated}, rotated, false)
}

func (g *gateway) recordRotation(record *audit.Record, rotated *state.Snapshot, leaked bool) error {
	detail := "what the old keys signed lives out its time"
	if leaked {
		detail = "what the old keys signed is void"
	}
	g.Logger.Info("rotated the issuing CA and the DET key: "+detail, "revision", rotated.Revision)
	record.ID, record.Revision, record.Detail = wire.NewID(), rotated.Revision, detail
	return g.audit.Commit(record)
}
