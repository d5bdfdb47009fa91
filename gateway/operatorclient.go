package gateway

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"irca/identity"
	"irca/internal/api"
	"irca/internal/hop"
	"irca/internal/textfile"
	"irca/internal/wire"
)

const (
	urlFile    = "url"
	maxURLFile = 4 << 10

	// startupWait lets a script start the gateway and use it on the next line.
	startupWait = 5 * time.Second
)

func operatorDir(dataDir string) string { return filepath.Join(dataDir, "operator") }

// Operate calls an operator's route: as the local operator of the gateway that
// runs on dataDir, or as the named one who has logged in there.
func Operate(ctx context.Context, dataDir string, now func() time.Time, path string, in, out any) error {
	if IsLogin(dataDir) {
		return operateNamed(ctx, dataDir, now, path, in, out)
	}
	path += "?" + url.Values{wire.OSUserParameter: {osUser()}}.Encode()
	for giveUp := time.Now().Add(startupWait); ; time.Sleep(50 * time.Millisecond) {
		address, source, err := loadOperator(operatorDir(dataDir), now)
		if err == nil {
			err = post(ctx, address, source, path, in, out)
		}
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, hop.ErrNotSent) {
			return err
		}
		if time.Now().After(giveUp) || ctx.Err() != nil {
			return fmt.Errorf("no gateway is running on %s: start `irca gateway` with that --data, or pass the one that it uses (%w)", dataDir, err)
		}
	}
}

func osUser() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return "uid " + strconv.Itoa(os.Getuid())
}

func loadOperator(dir string, now func() time.Time) (address string, _ *identity.Source, _ error) {
	gatewayURL, err := textfile.Read(filepath.Join(dir, urlFile), maxURLFile)
	if err != nil {
		return "", nil, err
	}
	if address, err = api.Address(strings.TrimSpace(gatewayURL)); err != nil {
		return "", nil, err
	}
	source, err := identity.Load(dir, now)
	return address, source, err
}

func post(ctx context.Context, address string, source *identity.Source, path string, in, out any) error {
	client := api.NewClient(address, source.ClientTLS(identity.OfKind(identity.Gateway)))
	defer client.Close()
	return client.Post(ctx, path, in, out)
}
