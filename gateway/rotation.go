package gateway

import (
	"irca/gateway/state"
	"irca/internal/audit"
	"irca/internal/wire"
)

func (g *gateway) rotate(r *request, in wire.RotateRequest) (*wire.Change, error) {
	rotated, err := g.rotateKeys(r.record(audit.Rotated), in.Leaked)
	if err != nil {
		return nil, err
	}
	return g.awaitInstances(r, &wire.Change{Revision: rotated.Revision}, in.Wait), nil
}

func (g *gateway) rotateIfDue() error {
	if !g.state.RotationDue() {
		return nil
	}
	_, err := g.rotateKeys(&audit.Record{Event: audit.Rotated}, false)
	return err
}

func (g *gateway) rotateKeys(record *audit.Record, leaked bool) (*state.Snapshot, error) {
	rotated, err := g.state.Rotate(leaked)
	if err != nil {
		return nil, err
	}
	detail := "what the old keys signed lives out its time"
	if leaked {
		detail = "what the old keys signed is void"
	}
	g.Logger.Info("rotated the issuing CA and the DET key: "+detail, "revision", rotated.Revision)
	record.ID, record.Revision, record.Detail = wire.NewID(), rotated.Revision, detail
	return rotated, g.audit.Commit(record)
}
