package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"time"
)

const (
	stallTimeout = time.Minute // without a byte
	lockInterval = 100 * time.Millisecond
	maxRedirects = 10
)

var nameSyntax = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*(@\w[\w.-]*)?$`)

// ValidName reports whether name is OWNER/NAME or OWNER/NAME@REVISION.
func ValidName(name string) bool { return nameSyntax.MatchString(name) }

// A Repo is a Source on a hub. Each file is downloaded once, to CacheDir/Name/Revision,
// where it appears whole or not at all. Processes may share the cache.
type Repo struct {
	Name     string
	Revision string            // main if empty
	Pinned   map[string]string // if set, every file and its SHA-256, checked at each Get

	Endpoint string
	Token    string // sent to Endpoint's origin alone
	CacheDir string
	Client   *http.Client
	Progress io.Writer // a terminal, or nil to log progress
	Log      *slog.Logger
}

func (r *Repo) revision() string { return cmp.Or(r.Revision, "main") }

// Get implements Source.
func (r *Repo) Get(ctx context.Context, want Want) (File, error) {
	if r.CacheDir == "" {
		return File{}, errors.New("there is no cache directory to download to: set HOME, or load the model from a folder")
	}
	if !filepath.IsLocal(want.Name) || r.Pinned != nil && r.Pinned[want.Name] == "" {
		return File{}, fmt.Errorf("%q: %w", want.Name, fs.ErrNotExist)
	}
	dir := filepath.Join(r.CacheDir, r.Name, r.revision())
	path := filepath.Join(dir, want.Name)
	absent := path + ".absent"
	cached := func() (File, bool) {
		f, err := Folder(dir).Get(ctx, want)
		return f, err == nil && r.check(want.Name, f.SHA256) == nil
	}
	if f, ok := cached(); ok {
		return f, nil
	}
	if _, err := os.Stat(absent); err == nil && want.Need == Optional {
		return File{}, fmt.Errorf("%s: %w", want.Name, fs.ErrNotExist)
	}

	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return File{}, err
	}
	held, err := lock(ctx, filepath.Join(dir, ".lock"))
	if err != nil {
		return File{}, err
	}
	defer held.Close()
	if f, ok := cached(); ok { // the lock's last holder may have fetched it
		return f, nil
	}
	sum, err := r.save(ctx, want, path)
	if want.Need == Optional && errors.Is(err, fs.ErrNotExist) {
		if r.Pinned != nil {
			return File{}, fmt.Errorf("the hub lacks %s, which is part of the model", want.Name)
		}
		if err := os.WriteFile(absent, nil, 0o600); err != nil {
			return File{}, err
		}
	}
	if err != nil {
		return File{}, fmt.Errorf("download %s: %w", want.Name, err)
	}
	return File{path, sum}, nil
}

func (r *Repo) check(name, sum string) error {
	if r.Pinned != nil && r.Pinned[name] != sum {
		return fmt.Errorf("its SHA-256 is %s, not the pinned %s", sum, r.Pinned[name])
	}
	return nil
}

// lock holds the lock at path until the file is closed.
func lock(ctx context.Context, path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return f, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || ctx.Err() != nil {
			f.Close()
			return nil, fmt.Errorf("lock %s: %w", path, cmp.Or(ctx.Err(), err))
		}
		time.Sleep(lockInterval)
	}
}

// save needs the lock. The partial file has a fixed name, so that killed downloads do not pile up.
func (r *Repo) save(ctx context.Context, want Want, path string) (string, error) {
	f, err := os.Create(path + ".partial")
	if err != nil {
		return "", err
	}
	defer os.Remove(f.Name())
	defer f.Close()
	sum, err := r.download(ctx, want, f)
	if err != nil {
		return "", err
	}
	if err := cmp.Or(r.check(want.Name, sum), f.Sync()); err != nil {
		return "", err
	}
	return sum, os.Rename(f.Name(), path)
}

func (r *Repo) download(ctx context.Context, want Want, dst io.Writer) (string, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTimeout, func() { cancel(fmt.Errorf("nothing arrived for %v", stallTimeout)) })
	defer stall.Stop()

	resp, err := r.request(ctx, want.Name)
	if err != nil {
		return "", cmp.Or(context.Cause(ctx), err)
	}
	defer resp.Body.Close()
	if err := refusal(resp); err != nil {
		return "", err
	}
	p := &progress{repo: r, file: want.Name, total: resp.ContentLength, stall: stall}
	defer p.end()
	sum, err := copyAndHash(io.MultiWriter(dst, p), resp.Body, want)
	if err != nil {
		return "", cmp.Or(context.Cause(ctx), err)
	}
	return sum, nil
}

func (r *Repo) request(ctx context.Context, name string) (*http.Response, error) {
	address, err := url.JoinPath(r.Endpoint, r.Name, "resolve", r.revision(), name)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	if r.Token != "" {
		req.Header.Set("Authorization", "Bearer "+r.Token)
	}
	client := *r.Client
	client.Timeout = 0 // a slow download is not a stalled one
	client.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		// net/http alone would pass the token to subdomains, where the hub's CDNs are.
		if next.URL.Scheme != req.URL.Scheme || next.URL.Host != req.URL.Host {
			next.Header.Del("Authorization")
		}
		if len(via) > maxRedirects {
			return errors.New("too many redirects")
		}
		return nil
	}
	return client.Do(req)
}

func refusal(resp *http.Response) error {
	switch code := resp.StatusCode; {
	case code == http.StatusNotFound:
		return fmt.Errorf("%w on the hub", fs.ErrNotExist)
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		return fmt.Errorf("the hub answered %d: check the model's name, and HF_TOKEN if it is private", code)
	case code != http.StatusOK:
		return fmt.Errorf("the hub answered %d %s", code, http.StatusText(code))
	}
	return nil
}
