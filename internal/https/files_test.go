package https_test

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"irca/internal/https"
	"irca/internal/meshtest"
)

func TestAHalfRenewedPairKeepsTheOldOne(t *testing.T) {
	dir, now, log := t.TempDir(), time.Now(), new(bytes.Buffer)
	config, nextKey := https.Config{CertFile: filepath.Join(dir, "cert"), KeyFile: filepath.Join(dir, "key")}, filepath.Join(dir, "next")
	old := meshtest.WriteCertificate(t, config.CertFile, config.KeyFile)
	source, err := https.Open(config, nil, dir, func() time.Time { return now }, slog.New(slog.NewTextHandler(log, nil)))
	if err != nil || source.Name != "localhost" {
		t.Fatal(source.Name, err)
	}
	served := func() []byte {
		now = now.Add(time.Second)
		pair, _ := source.TLS.GetCertificate(nil)
		return pair.Leaf.Raw
	}
	renewed := meshtest.WriteCertificate(t, config.CertFile, nextKey)
	for range 2 {
		if !bytes.Equal(served(), old.Raw) || strings.Count(log.String(), "keeping the old certificate") != 1 {
			t.Errorf("the old pair is gone, or the log is %q", log)
		}
	}
	if err := os.Rename(nextKey, config.KeyFile); err != nil || !bytes.Equal(served(), renewed.Raw) {
		t.Error("the new pair is not served", err)
	}
}
