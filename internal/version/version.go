// Package version says which irca this is.
package version

import (
	"runtime/debug"
	"sync"
)

// String returns the version that the Go toolchain derived from git, or "devel".
var String = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
})
