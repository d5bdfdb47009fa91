package audit

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// headWait is how long a reader waits for the head file of a log that is being created.
const headWait = time.Second

// A Source is a log or a mirror on the disk.
type Source struct{ Name, Dir string }

// Sources returns the log in dir, and then the mirrors, which are its
// subdirectories and named after their logs.
func Sources(dir string) ([]Source, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("audit: %w", err)
	}
	giveUp := time.Now().Add(headWait)
	own, _ := parseHead(awaitHead(dir, giveUp)) // Verify reports one that is not sound
	sources := []Source{{cmp.Or(own.name, filepath.Base(dir)), dir}}
	for _, e := range entries {
		if path := filepath.Join(dir, e.Name()); e.IsDir() {
			awaitHead(path, giveUp)
			sources = append(sources, Source{e.Name(), path})
		}
	}
	return sources, nil
}

func awaitHead(dir string, giveUp time.Time) []byte {
	for {
		data, err := readHead(dir)
		if data != nil || err != nil || time.Now().After(giveUp) {
			return data
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// GatewayName is the name of the gateway's log.
const GatewayName = "gateway"

// InstanceName returns the name of an instance's log.
func InstanceName(node, instance string) string { return node + "." + instance }

// Dir returns where a gateway or a sidecar keeps its log.
func Dir(dataDir string) string { return filepath.Join(dataDir, "audit") }
