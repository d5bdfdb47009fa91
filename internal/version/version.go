// Package version says which irca this is.
package version

import (
	"runtime/debug"
	"sync"
)

// release is set by the linker, in a release.
var release string

// String returns the release's version, or the one that the Go toolchain derived from git, or "devel".
var String = sync.OnceValue(func() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
})
