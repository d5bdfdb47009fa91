package gateway

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"irca/gateway/store"
	"irca/identity"
	"irca/internal/api"
	"irca/internal/datadir"
	"irca/internal/wire"
)

// Login gives an operator's join token a new key in dir, and returns the operator's name.
// From then on, Operate on dir acts as that operator.
func Login(ctx context.Context, dir, gatewayURL, joinToken string, now func() time.Time) (string, error) {
	address, err := api.Address(gatewayURL)
	if err != nil {
		return "", err
	}
	token, err := identity.ParseJoinToken(joinToken)
	switch {
	case err != nil:
		return "", err
	case token.Operator == "":
		return "", errors.New("that is a node's join token: get one from `irca join-token --operator NAME` on the gateway's host")
	case IsLogin(dir):
		return "", fmt.Errorf("%s holds an operator's key already: pass another --data, or remove the directory to give that key up", dir)
	case exists(filepath.Join(dir, store.FileName)), IsShared(dir):
		return "", fmt.Errorf("%s is a gateway's directory: give the operator a --data of their own", dir)
	}
	enroller, err := identity.NewEnroller(identity.EnrolConfig{Dir: dir, Node: identity.OperatorHolder(token.Operator), Gateway: address, JoinToken: joinToken, Now: now})
	if err == nil {
		err = enroller.Enrol(ctx)
	}
	if err != nil {
		return "", err
	}
	return token.Operator, datadir.WriteFile(filepath.Join(dir, urlFile), []byte(gatewayURL+"\n"))
}

// IsLogin reports whether Login has succeeded in dir.
func IsLogin(dir string) bool {
	return exists(filepath.Join(dir, urlFile)) && exists(filepath.Join(dir, identity.KeyFile))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// operateNamed calls the gateway as the operator in dir, whose certificate it renews when that is due.
func operateNamed(ctx context.Context, dir string, now func() time.Time, path string, in, out any) error {
	address, source, err := loadOperator(dir, now)
	if err != nil {
		return err
	}
	svid, _ := source.GetX509SVID() // a source always has one
	self, err := identity.PeerOf(svid.Certificates)
	if err != nil {
		return err
	}
	enroller, err := identity.NewEnroller(identity.EnrolConfig{Dir: dir, Node: self.Holder(), Gateway: address, Now: now})
	if err != nil {
		return err
	}
	source.RetireIssuersBefore(enroller.OldestIssuer())
	if !source.NeedsRenewal() {
		// The gateway says stale_state before it does anything, so the request can be sent again.
		if err := post(ctx, address, source, path, in, out); !wire.IsRefusal(err, wire.StaleState) {
			return err
		}
	}
	if err := enroller.Enrol(ctx); err != nil {
		return err
	}
	// An operator talks to the gateway alone, which always has the newest issuer.
	svid, _ = enroller.Source().GetX509SVID()
	enroller.Source().RetireIssuersBefore(svid.Certificates[1].SerialNumber.Int64())
	if err := enroller.RememberOldestIssuer(); err != nil {
		return err
	}
	return post(ctx, address, enroller.Source(), path, in, out)
}
