package bench

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"golang.org/x/sync/errgroup"
)

var profiles = flag.String("profiles", "", "save profiles of irca's processes in this `directory`")

var (
	adminAddress = regexp.MustCompile(`serving probes.* address=(\S+)`)
	punctuation  = regexp.MustCompile(`\W+`)
)

// profilingFlags returns the flags with which an irca process serves metrics and profiles.
func profilingFlags() []string { return []string{"--admin-listen", "127.0.0.1:0"} }

// profile repeats work for as long as it takes to profile the processes that allow it.
func profile(b *testing.B, name string, processes []process, work func()) {
	if *profiles == "" {
		return
	}
	var saving errgroup.Group
	for _, p := range processes {
		if match := adminAddress.FindStringSubmatch(p.log()); match != nil {
			url := "http://" + match[1] + "/debug/pprof/"
			file := filepath.Join(*profiles, punctuation.ReplaceAllString(b.Name()+" "+name+" "+p.role, "-"))
			saving.Go(func() error { return download(url+"profile?seconds=3", file+".cpu") })
			saving.Go(func() error { return download(url+"heap", file+".heap") })
		}
	}
	saved := make(chan error, 1)
	go func() { saved <- saving.Wait() }()
	for len(saved) == 0 {
		work()
	}
	must(b, <-saved)
}

func download(url, file string) error {
	body, err := get(url)
	if err != nil {
		return err
	}
	return os.WriteFile(file, body, 0o600)
}

func get(url string) ([]byte, error) {
	resp, err := http.Get(url)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, resp.Status)
	}
	return io.ReadAll(resp.Body)
}
