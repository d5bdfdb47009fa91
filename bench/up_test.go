package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"irca/internal/meshtest"
	"irca/internal/up"
	"irca/sidecar/egress"
)

const toolsPerServer = 20

// BenchmarkUp runs irca up on a client's configuration of many stdio servers, which themselves start in a few milliseconds.
func BenchmarkUp(b *testing.B) {
	command := stdioUpstream(b, generatedTools(toolsPerServer))
	for _, load := range []struct{ servers, rounds int }{{30, rounds()}, {scaled(256), 3}} { // the most that a file may have
		b.Run(strconv.Itoa(load.servers), func(b *testing.B) {
			entries := map[string]any{}
			for i := range load.servers {
				entries[fmt.Sprint("server", i)] = map[string]any{"command": command[0], "args": command[1:]}
			}
			text, err := json.Marshal(map[string]any{"mcpServers": entries})
			must(b, err)
			var first, later upCosts
			for range load.rounds {
				file := filepath.Join(b.TempDir(), "mcp.json")
				must(b, os.WriteFile(file, text, 0o600))
				first.measure(b, file, load.servers)
				later.measure(b, file, load.servers)
			}
			t := newTable(b, fmt.Sprintf("irca up, with %d servers of %d tools. Memory and CPU are those of its two processes, without the servers.", load.servers, toolsPerServer),
				"", "ms to list every tool", "CPU ms until then", "next list, ms", "first call, ms", "next call, ms", "resident MB", "ms to stop")
			first.report(t, "first start")
			later.report(t, "later start")
			t.print()
		})
	}
}

type upCosts struct{ ready, cpu, list, firstCall, nextCall, size, stop series }

func (c *upCosts) report(t table, name string) {
	t.row(name, c.ready, c.cpu, c.list, c.firstCall, c.nextCall, c.size, c.stop)
}

func (c *upCosts) measure(b *testing.B, file string, servers int) {
	address, start := meshtest.FreeAddress(b), time.Now()
	window, _ := timeStart(b, []string{"up", file, "--data", file + ".data", "--egress", address, "--wait", "1m"}, address)
	conn := connect(b, 1, address, nil)[0]
	timed := func(c call) float64 {
		elapsed, err := c.time(b.Context(), conn)
		must(b, err)
		return millis(elapsed)
	}
	list, ready := lists(egress.PathAll, servers*toolsPerServer)(1)[0], millis(time.Since(start))
	c.ready = append(c.ready, ready+timed(list)) // which waits for the servers

	processes, used := []process{measured("window", window), backgroundOf(b, file)}, 0.0
	for _, p := range processes {
		cpu, err := p.cpu()
		must(b, err)
		used += millis(cpu)
	}
	c.cpu, c.list = append(c.cpu, used), append(c.list, timed(list))

	tool, _ := generatedTool(0)
	var later series
	for i, order := range orders(egress.PathAll, "server0__"+tool, oneItem)(20) {
		if i == 0 {
			c.firstCall = append(c.firstCall, timed(order))
		} else {
			later = append(later, timed(order))
		}
	}
	c.nextCall = append(c.nextCall, later.quantile(0.5))
	c.size = append(c.size, processes[0].megabytes(b, resident)+processes[1].megabytes(b, resident))

	start = time.Now()
	window.Stop()
	c.stop = append(c.stop, millis(time.Since(start)))
}

// backgroundOf finds the process that runs the servers of a file, which is no child of the window.
func backgroundOf(b *testing.B, file string) process {
	commands, err := filepath.Glob("/proc/[0-9]*/cmdline")
	must(b, err)
	for _, path := range commands {
		if text, _ := os.ReadFile(path); bytes.Contains(text, []byte(file+"\x00--"+up.HostFlag)) { // another may have ended since
			pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			must(b, err)
			return process{role: "background", pid: pid}
		}
	}
	b.Fatal("irca up has no background process")
	return process{}
}
