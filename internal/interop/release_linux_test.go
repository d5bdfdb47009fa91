//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestAReleaseInstallsAndRunsTheDemo(t *testing.T) {
	dist, unpacked, root := t.TempDir(), t.TempDir(), t.TempDir()
	run(t, "../..", "packaging/release", "1.2.3-rc.1", dist, "linux/"+runtime.GOARCH)
	run(t, dist, "sha256sum", "--check", "irca_1.2.3-rc.1.sha256")

	run(t, unpacked, "tar", "--strip-components=1", "-xzf", filepath.Join(dist, "irca_1.2.3-rc.1_linux_"+runtime.GOARCH+".tar.gz"))
	run(t, root, "dpkg-deb", "--extract", filepath.Join(dist, "irca_1.2.3-rc.1_"+runtime.GOARCH+".deb"), ".")
	for _, binary := range []string{filepath.Join(unpacked, "irca"), filepath.Join(root, "usr/bin/irca")} {
		if out := run(t, t.TempDir(), binary, "version"); !strings.Contains(out, "v1.2.3-rc.1") {
			t.Errorf("%s says that it is %s", binary, out)
		}
		if out := run(t, t.TempDir(), binary, "demo", "--once"); !strings.Contains(out, "replayed") {
			t.Errorf("the demo of %s printed:\n%s", binary, out)
		}
	}
	run(t, root, "usr/bin/irca", "policy", "check", "etc/irca/policy.yaml")

	// With no other units under the root, systemd lacks the one that all services require.
	units := filepath.Join(root, "usr/lib/systemd/system")
	if err := os.WriteFile(filepath.Join(units, "sysinit.target"), []byte("[Unit]\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	if out := run(t, root, "systemd-analyze", "verify", "--root", root, "irca-gateway.service", "irca-sidecar@bank.service"); out != "" {
		t.Errorf("systemd has remarks on the units:\n%s", out)
	}
}
