package identity

import (
	"context"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"irca/internal/api"
	"irca/internal/wire"
)

const pinPrefix = "sha256:"

// ErrOtherGateway means that a platform vouches for the gateway, but as another workload than the one expected.
var ErrOtherGateway = errors.New("the gateway there is not the one expected")

// Attested says how an instance enrols on its platform's word, with no join
// token. It is zero for an instance that does not.
type Attested struct {
	// Attest returns the platform's word that the instance is a certain workload, for one mesh.
	Attest func(ctx context.Context, mesh Pin, instance string) (*wire.Attestation, error)

	// The instance knows its mesh by Pin, or else by a voucher that CheckVoucher accepts.
	Pin          Pin
	CheckVoucher func(ctx context.Context, token string, mesh Pin) error
}

// String returns the pin as ParsePin reads it. It is no secret.
func (p Pin) String() string { return pinPrefix + hex.EncodeToString(p[:]) }

// ParsePin parses what String returned.
func ParsePin(s string) (Pin, error) {
	digits, ok := strings.CutPrefix(strings.ToLower(strings.TrimSpace(s)), pinPrefix)
	sum, err := hex.DecodeString(digits)
	if !ok || err != nil || len(sum) != len(Pin{}) {
		return Pin{}, fmt.Errorf("that is not %s and 64 hexadecimal digits: copy what `irca gateway-pin` prints", pinPrefix)
	}
	return Pin(sum), nil
}

// SavedPin returns the pin of the root that Save wrote to dir.
func SavedPin(dir string) (Pin, error) {
	root, err := loadRoot(dir)
	if err != nil {
		return Pin{}, err
	}
	return PinOf(root), nil
}

// vouchedPin learns the mesh's pin from a server that it cannot verify yet, and so
// tells nothing. A voucher for another root than the one presented does not pass.
func (e *Enroller) vouchedPin(ctx context.Context) (Pin, error) {
	var presented Pin
	stranger := api.NewClient(e.config.Gateway, baseTLS(func(chain []*x509.Certificate) error {
		presented = PinOf(chain[len(chain)-1])
		return nil
	}))
	defer stranger.Close()
	var voucher wire.Attestation
	if err := stranger.Post(ctx, wire.PathVoucher, wire.Empty{}, &voucher); err != nil {
		return Pin{}, err
	}
	if err := e.config.Attested.CheckVoucher(ctx, voucher.Token, presented); err != nil {
		return Pin{}, err
	}
	return presented, nil
}
