package hub

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var (
	weights = bytes.Repeat([]byte("weights "), 250_000)
	pins    = map[string]string{"weights": fmt.Sprintf("%x", sha256.Sum256(weights))}
	wanted  = Want{Name: "weights", Need: Required, MaxBytes: int64(len(weights))}
)

func serveWeights(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Length", strconv.Itoa(len(weights)))
	_, _ = w.Write(weights)
}

// newRepo returns a repository on a hub of its own, and the count of requests to that.
func newRepo(t *testing.T, handler http.HandlerFunc) (*Repo, *atomic.Int32) {
	requests := new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	return &Repo{Name: "owner/model", Endpoint: server.URL, CacheDir: t.TempDir(), Client: server.Client(), Log: slog.New(slog.DiscardHandler)}, requests
}

func getWeights(t *testing.T, r *Repo) string {
	t.Helper()
	f, err := r.Get(t.Context(), wanted)
	if content, _ := os.ReadFile(f.Path); err != nil || !bytes.Equal(content, weights) || f.SHA256 != pins["weights"] {
		t.Errorf("got %+v with %d bytes, and error %v", f, len(content), err)
	}
	return f.Path
}

func TestThoseWhoShareACacheDownloadOnce(t *testing.T) {
	r, requests := newRepo(t, serveWeights)
	var wg sync.WaitGroup
	for range 4 {
		own := *r
		wg.Go(func() { getWeights(t, &own) })
	}
	wg.Wait()
	if n := requests.Load(); n != 1 {
		t.Errorf("%d requests", n)
	}
}

func TestADamagedPinnedFileIsFetchedAgain(t *testing.T) {
	r, _ := newRepo(t, serveWeights)
	r.Pinned = pins
	if err := os.WriteFile(getWeights(t, r), weights[1:], 0o600); err != nil {
		t.Fatal(err)
	}
	getWeights(t, r)
}

func TestAFailedDownloadLeavesNothingBehind(t *testing.T) {
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	for want, handler := range map[string]http.HandlerFunc{
		"HF_TOKEN":           status(401),
		"503":                status(503),
		"does not exist":     status(404),
		"not the pinned":     func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(weights[1:]) },
		"larger than":        func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(bytes.Repeat(weights, 2)) },
		"too many redirects": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/again", http.StatusFound) },
		"unexpected EOF": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100")
			_, _ = w.Write(weights[:10])
		},
	} {
		r, _ := newRepo(t, handler)
		r.Pinned = pins
		if _, err := r.Get(t.Context(), wanted); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
		if left, _ := filepath.Glob(filepath.Join(r.CacheDir, "owner/model/main/weights*")); left != nil {
			t.Errorf("%s: left %v", want, left)
		}
	}
}

func TestOnlyAnOptionalFilesAbsenceIsRemembered(t *testing.T) {
	for need, want := range map[Need]int32{Optional: 1, Required: 2} {
		r, requests := newRepo(t, http.NotFound)
		for range 2 {
			if _, err := r.Get(t.Context(), Want{Name: "sub/file", Need: need}); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("got error %v", err)
			}
		}
		if n := requests.Load(); n != want {
			t.Errorf("required %t: %d requests, want %d", need, n, want)
		}
	}
}

func TestAHubCannotWithholdAPinnedFile(t *testing.T) {
	r, _ := newRepo(t, http.NotFound)
	r.Pinned = pins
	if _, err := r.Get(t.Context(), Want{Name: "weights", Need: Optional}); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got error %v, which would pass for an optional file's absence", err)
	}
}

func TestTheTokenStaysWithTheHub(t *testing.T) {
	cdn := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the token followed a redirect to another origin")
		}
		serveWeights(w, r)
	}))
	defer cdn.Close()
	r, _ := newRepo(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer token":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/owner/model/resolve/main/weights":
			http.Redirect(w, r, "/renamed", http.StatusTemporaryRedirect)
		default:
			http.Redirect(w, r, cdn.URL, http.StatusFound)
		}
	})
	r.Token = "token"
	getWeights(t, r)
}

func TestProgressIsDrawnOrLogged(t *testing.T) {
	for terminal, want := range map[bool]string{true: "\rowner/model [========================] 2 MB of 2\n", false: "done=\"2 MB of 2\"\n"} {
		var out strings.Builder
		r, _ := newRepo(t, serveWeights)
		if r.Log = slog.New(slog.NewTextHandler(&out, nil)); terminal {
			r.Progress = &out
		}
		getWeights(t, r)
		if !strings.HasSuffix(out.String(), want) || strings.Contains(out.String(), "level=") == terminal {
			t.Errorf("got %q, want it to end in %q", &out, want)
		}
	}
}

// trickle sends ten bytes, each just in time, and then nothing.
type trickle struct{}

func (trickle) RoundTrip(r *http.Request) (*http.Response, error) {
	body, w := io.Pipe()
	go func() {
		for range 10 {
			time.Sleep(stallTimeout - time.Second)
			_, _ = w.Write([]byte{0})
		}
		<-r.Context().Done()
		w.CloseWithError(r.Context().Err())
	}()
	return &http.Response{StatusCode: http.StatusOK, Body: body, ContentLength: -1}, nil
}

func TestADownloadMayBeSlowButMayNotStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &Repo{Name: "owner/model", Endpoint: "http://hub.test", CacheDir: t.TempDir(), Client: &http.Client{Transport: trickle{}}}
		start := time.Now()
		_, err := r.Get(t.Context(), wanted)
		if took := time.Since(start); took != 11*stallTimeout-10*time.Second || !strings.Contains(fmt.Sprint(err), "nothing arrived") {
			t.Errorf("ended after %v with %v", took, err)
		}
	})
}
