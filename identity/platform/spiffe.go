package platform

import (
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/svid/jwtsvid"
	"github.com/spiffe/go-spiffe/v2/workloadapi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"irca/identity"
	"irca/internal/wire"
)

// A WorkloadAPI issues and validates JWT-SVIDs. It keeps no SVID, bundle or
// connection between uses, so none of them can be out of date.
type WorkloadAPI struct{ address string }

// NewWorkloadAPI returns a client of the Unix socket at a path, or at a unix:// URL.
func NewWorkloadAPI(socket string) (*WorkloadAPI, error) {
	path := strings.TrimPrefix(strings.TrimPrefix(socket, "unix:"), "//")
	if path == "" || strings.Contains(path, "://") {
		return nil, fmt.Errorf("%q is not a Unix socket: write its path, as in /run/spire/agent.sock", socket)
	}
	path, err := filepath.Abs(path)
	return &WorkloadAPI{(&url.URL{Scheme: "unix", Path: path}).String()}, err
}

// An instance's id is the hash of its key, so its token works for no other.
func instanceAudience(mesh identity.Pin, instance string) string {
	return Audience(mesh) + ":instance:" + instance
}

func voucherAudience(mesh identity.Pin) string { return Audience(mesh) + ":root" }

// Attest implements identity.Attested.Attest.
func (w *WorkloadAPI) Attest(ctx context.Context, mesh identity.Pin, instance string) (*wire.Attestation, error) {
	return w.fetch(ctx, instanceAudience(mesh, instance))
}

// Verify implements Verifier.
func (w *WorkloadAPI) Verify(ctx context.Context, token string, mesh identity.Pin, instance string) (Workload, error) {
	id, err := w.validate(ctx, token, instanceAudience(mesh, instance))
	return Workload{Name: id.String()}, err
}

// Voucher returns this workload's word that mesh is its root. It grants nothing, so anyone may have it.
func (w *WorkloadAPI) Voucher(ctx context.Context, mesh identity.Pin) (*wire.Attestation, error) {
	return w.fetch(ctx, voucherAudience(mesh))
}

// VouchersOf returns an identity.Attested.CheckVoucher that accepts those of one workload.
func (w *WorkloadAPI) VouchersOf(gateway spiffeid.ID) func(context.Context, string, identity.Pin) error {
	return func(ctx context.Context, token string, mesh identity.Pin) error {
		id, err := w.validate(ctx, token, voucherAudience(mesh))
		switch {
		case err != nil:
			return fmt.Errorf("check the gateway's SVID: %w", err)
		case id != gateway:
			return fmt.Errorf("%w: it is %s, not %s; check --gateway and --gateway-id", identity.ErrOtherGateway, id, gateway)
		}
		return nil
	}
}

func (w *WorkloadAPI) fetch(ctx context.Context, audience string) (*wire.Attestation, error) {
	svid, err := workloadapi.FetchJWTSVID(ctx, jwtsvid.Params{Audience: audience}, workloadapi.WithAddr(w.address))
	if err != nil {
		return nil, fmt.Errorf("get an SVID from the Workload API at %s: %w", w.address, err)
	}
	return &wire.Attestation{Platform: SPIFFE, Token: svid.Marshal()}, nil
}

func (w *WorkloadAPI) validate(ctx context.Context, token, audience string) (spiffeid.ID, error) {
	svid, err := workloadapi.ValidateJWTSVID(ctx, token, audience, workloadapi.WithAddr(w.address))
	switch {
	case status.Code(err) == codes.InvalidArgument:
		return spiffeid.ID{}, fmt.Errorf("%w by the Workload API (%.300s): check that sidecar and gateway share a trust domain, or are federated", ErrRejected, status.Convert(err).Message())
	case err != nil:
		return spiffeid.ID{}, fmt.Errorf("the Workload API at %s: %w", w.address, err)
	}
	return svid.ID, nil
}
