package resident

import (
	"fmt"
	"os"
	"slices"
	"testing"
)

func TestOnlyPagesThatEqualTheFileAreDropped(t *testing.T) {
	var smaps []byte
	for i, m := range []struct {
		mode, file      string
		anonymous, swap int
	}{
		{"r-xp", "/opt/my tools/irca", 0, 0},
		{"r--p", "/opt/my tools/irca", 4, 0},
		{"r--p", "/opt/my tools/irca", 0, 4},
		{"rw-p", "/opt/my tools/irca", 0, 0},
		{"r--p", "/opt/my tools/irca.db", 0, 0},
		{"r--p", "", 0, 0},
		{"r--p", "/opt/my tools/irca", 0, 0},
	} {
		smaps = fmt.Appendf(smaps, "%x-%x %s 00000000 fe:00 7   %s\nRss: 8 kB\nAnonymous: %d kB\nSwap: %d kB\nSwapPss: 0 kB\nVmFlags: rd\n", i<<12, (i+1)<<12, m.mode, m.file, m.anonymous, m.swap)
	}
	if got, want := cleanMappings(string(smaps), "/opt/my tools/irca"), []mapping{{0, 0x1000}, {0x6000, 0x7000}}; !slices.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestTheKernelListsThisBinaryAsClean(t *testing.T) {
	binary, _ := os.Executable()
	smaps, err := os.ReadFile("/proc/self/smaps")
	if len(cleanMappings(string(smaps), binary)) == 0 {
		t.Errorf("no mapping of %s: %v", binary, err)
	}
}
