package resident

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// unmapBinary drops the process's hold on the clean pages of its binary. They
// stay in the page cache, first in line for reclaim, and come back when they
// are used. If anything fails, they merely stay.
func unmapBinary() {
	binary, err := os.Executable()
	if err != nil {
		return
	}
	smaps, _ := os.ReadFile("/proc/self/smaps")
	for _, m := range cleanMappings(string(smaps), binary) {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, m.start, m.end-m.start, syscall.MADV_DONTNEED)
	}
}

type mapping struct{ start, end uintptr }

// cleanMappings returns the read-only mappings of a file that equal it in every
// page. One that a loader has relocated, or a debugger has patched, does not.
func cleanMappings(smaps, file string) (clean []mapping) {
	var m mapping
	var readOnly, changed bool
	for line := range strings.Lines(smaps) {
		switch fields := strings.Fields(line); {
		case len(fields) < 2:
		case !strings.HasSuffix(fields[0], ":"):
			_, err := fmt.Sscanf(fields[0], "%x-%x", &m.start, &m.end)
			readOnly, changed = err == nil && !strings.Contains(fields[1], "w") && strings.HasSuffix(line, " "+file+"\n"), false
		case fields[0] == "Anonymous:":
			changed = fields[1] != "0"
		case fields[0] == "Swap:" && fields[1] == "0" && readOnly && !changed: // it comes after Anonymous
			clean = append(clean, m)
		}
	}
	return clean
}
