//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"testing"
)

// installed returns the absolute path of a file that `make interop` installs.
func installed(t *testing.T, path string) string {
	t.Helper()
	path, err := filepath.Abs(path)
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil {
		t.Fatalf("%v; run `make interop`, which installs it", err)
	}
	return path
}

// node returns the path of a Node.js that is new enough for the packages.
func node(t *testing.T) string { return installed(t, "../../.tools/node/bin/node") }

// mcpPackage returns the command that runs one of the MCP project's npm packages.
func mcpPackage(t *testing.T, name string, args ...string) []string {
	return append([]string{node(t), installed(t, "testdata/node_modules/@modelcontextprotocol/"+name+"/dist/index.js")}, args...)
}
