package gateway

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"irca/identity"
	"irca/internal/api"
	"irca/internal/hop"
)

const (
	urlFile = "url"

	// startupWait lets a script start the gateway and use it on the next line.
	startupWait = 5 * time.Second
)

func operatorDir(dataDir string) string { return filepath.Join(dataDir, "operator") }

// Operate calls an operator's route of the gateway that runs on dataDir.
func Operate(ctx context.Context, dataDir string, now func() time.Time, path string, in, out any) error {
	for giveUp := time.Now().Add(startupWait); ; time.Sleep(50 * time.Millisecond) {
		err := operate(ctx, operatorDir(dataDir), now, path, in, out)
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, hop.ErrNotSent) {
			return err
		}
		if time.Now().After(giveUp) || ctx.Err() != nil {
			return fmt.Errorf("no gateway is running on %s: start `irca gateway` with that --data, or pass the one that it uses (%w)", dataDir, err)
		}
	}
}

func operate(ctx context.Context, dir string, now func() time.Time, path string, in, out any) error {
	url, err := os.ReadFile(filepath.Join(dir, urlFile))
	if err != nil {
		return err
	}
	address, err := api.Address(strings.TrimSpace(string(url)))
	if err != nil {
		return err
	}
	source, err := identity.Load(dir, now)
	if err != nil {
		return err
	}
	client := api.NewClient(address, source.ClientTLS(identity.OfKind(identity.Gateway)))
	defer client.Close()
	return client.Post(ctx, path, in, out)
}
