// Package bench measures the built binary, as separate processes on loopback,
// and prints tables. It needs Linux.
//
//	go test ./bench -bench . -benchtime 1x
//
// With -short, it does a tenth of the work. With -profiles DIR, it also saves a
// CPU and a heap profile of each irca process in each row, and -plot FILE draws the ingress
// and its rivals. The flags -nginx, -envoy, -tenuo and -fastmcp name the peers, which by default are where make bench puts them.
package bench

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"testing"

	"irca/internal/meshtest"
)

func TestMain(m *testing.M) {
	flag.Parse()
	if flag.Lookup("test.bench").Value.String() == "" {
		return
	}
	cpuinfo, err := os.ReadFile("/proc/cpuinfo")
	if err != nil {
		log.Fatalf("the benchmarks need Linux, to read other processes' CPU time and memory: %v", err)
	}
	model := runtime.GOARCH
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(cpuinfo); match != nil {
		model = string(match[1])
	}
	fmt.Printf("%s, %d CPUs, %s %s/%s\n", model, runtime.NumCPU(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	fmt.Printf("A figure with ± is the median of %d interleaved rounds and half their interquartile range.\n", rounds())
	fmt.Printf("CPU per call is all that a process uses in a round and the %v after it, so it includes deferred work.\n", settling)
	meshtest.Main(m)
}

func rounds() int {
	if testing.Short() {
		return 3
	}
	return 7
}

// scaled returns n, or a tenth of it in a short run.
func scaled(n int) int {
	if testing.Short() {
		return max(n/10, 1)
	}
	return n
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
