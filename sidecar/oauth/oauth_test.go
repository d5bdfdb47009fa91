package oauth_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"irca/internal/hop"
	"irca/internal/meshtest"
	"irca/sidecar/oauth"
)

const public = "https://mesh.example"

type fixture struct {
	testing.TB
	resource *oauth.Resource
	began    time.Time
	passed   atomic.Int64
}

func start(t testing.TB, issuer string) *fixture {
	f := &fixture{TB: t, began: time.Now().Truncate(time.Second)}
	var err error
	if f.resource, err = oauth.New(oauth.Config{PublicURL: "https://MESH.example:443/", Issuer: issuer}, f.now, slog.New(slog.DiscardHandler)); err != nil {
		t.Fatal(err)
	}
	return f
}

func (f *fixture) now() time.Time       { return f.began.Add(time.Duration(f.passed.Load())) }
func (f *fixture) wait(d time.Duration) { f.passed.Add(int64(d)) }

func (f *fixture) admit(token string) (*oauth.User, *hop.Response) {
	req := &hop.Request{Method: http.MethodPost, Path: "/mcp", Header: hop.Header{{Name: "Authorization", Value: "Bearer " + token}}}
	return f.resource.Admit(f.Context(), req, func(path string) string { return path })
}

func (f *fixture) status(token string) int {
	if _, refusal := f.admit(token); refusal != nil {
		return refusal.Status
	}
	return http.StatusOK
}

func (f *fixture) want(status int, token, what string) {
	f.Helper()
	if got := f.status(token); got != status {
		f.Errorf("%s: got HTTP %d, want %d", what, got, status)
	}
}

func TestTheSkewIsExact(t *testing.T) {
	issuer := meshtest.NewIssuer(t)
	f := start(t, issuer.URL)
	token := issuer.Token("teller", public, meshtest.Claims{"nbf": f.now().Add(oauth.Skew + time.Second).Unix(), "exp": f.now().Add(time.Minute).Unix()})
	f.want(401, token, "before its time")
	f.wait(time.Second)
	f.want(200, token, "at its first moment")
	f.wait(time.Minute + oauth.Skew - time.Second - 1)
	f.want(200, token, "at its last moment")
	f.wait(1)
	f.want(401, token, "after that")
}

func TestUnknownKeysCostTheIssuerOneFetchAtATime(t *testing.T) {
	issuer := meshtest.NewIssuer(t)
	f, unknown := start(t, issuer.URL), meshtest.NewIssuer(t).Token("teller", public, nil)
	for round := range int64(3) {
		var group sync.WaitGroup
		for range 50 {
			group.Go(func() { f.want(401, unknown, "an unknown key") })
		}
		if group.Wait(); issuer.Fetches.Load() != round+1 {
			t.Fatalf("%d fetches in %d rounds", issuer.Fetches.Load(), round+1)
		}
		f.wait(3 * time.Second)
	}
}

func TestKeysGrowOld(t *testing.T) {
	issuer := meshtest.NewIssuer(t)
	f, token := start(t, issuer.URL), issuer.Token("teller", public, nil)
	f.want(200, token, "at first")
	issuer.Down.Store(true)
	f.wait(15*time.Minute - 1)
	f.want(200, token, "in a short outage")
	f.wait(1)
	f.want(503, token, "in a long one")
	issuer.Down.Store(false)
	f.wait(3 * time.Second)
	f.want(200, token, "after it")

	issuer.Rotate()
	f.wait(5 * time.Minute)
	meshtest.Eventually(t, "a withdrawn key is dropped", func() bool { return f.status(token) == 401 })
}

func TestAnIssuerThatIsNotWhatItShouldBeAdmitsNobody(t *testing.T) {
	honest := meshtest.NewIssuer(t)
	for document, want := range map[string]int{
		`{"issuer":"SELF","jwks_uri":"REAL/keys"}`:                                         200,
		`{"issuer":"REAL","jwks_uri":"REAL/keys"}`:                                         503,
		`{"issuer":"SELF"}`:                                                                503,
		`{"issuer":"SELF","jwks_uri":"SELF/moved"}`:                                        503,
		`{"issuer":"SELF","jwks_uri":"REAL/keys","":"` + strings.Repeat("x", 1<<20) + `"}`: 503,
		`<html>`: 503,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/moved" {
				http.Redirect(w, r, honest.URL+"/keys", http.StatusFound)
				return
			}
			fmt.Fprint(w, strings.NewReplacer("SELF", "http://"+r.Host, "REAL", honest.URL).Replace(document))
		}))
		start(t, server.URL).want(want, honest.Token("teller", public, meshtest.Claims{"iss": server.URL}), fmt.Sprintf("%.60s", document))
		server.Close()
	}
}

func FuzzAdmit(f *testing.F) {
	issuer := meshtest.NewIssuer(f)
	gate := start(f, issuer.URL)
	f.Add(issuer.Token("teller", public, nil))
	f.Add(issuer.Token("clerk", "other", nil))
	f.Fuzz(func(t *testing.T, token string) {
		gate.TB = t
		if user, refusal := gate.admit(token); (user == nil) == (refusal == nil) || user != nil && user.Subject != "teller" {
			t.Errorf("got %v and %v", user, refusal)
		}
	})
}
