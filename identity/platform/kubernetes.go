package platform

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"irca/identity"
	"irca/internal/textfile"
	"irca/internal/wire"
)

const (
	maxToken  = 32 << 10
	maxCAFile = 1 << 20
	maxReview = 1 << 20

	reviewPath    = "/apis/authentication.k8s.io/v1/tokenreviews"
	accountPrefix = "system:serviceaccount:"
	podNameKey    = "authentication.kubernetes.io/pod-name"
	podUIDKey     = "authentication.kubernetes.io/pod-uid"
)

// A TokenFile is the path of a projected ServiceAccount token.
type TokenFile string

// Read is called for each use, since the kubelet replaces the token before it expires.
func (f TokenFile) Read() (string, error) {
	text, err := textfile.Read(string(f), maxToken)
	if text = strings.TrimSpace(text); err == nil && text == "" {
		err = fmt.Errorf("%s is empty", f)
	}
	return text, err
}

// Attest implements identity.Attested.Attest. The pod's spec has fixed the audience.
func (f TokenFile) Attest(context.Context, identity.Pin, string) (*wire.Attestation, error) {
	token, err := f.Read()
	return &wire.Attestation{Platform: Kubernetes, Token: token}, err
}

// A Cluster verifies ServiceAccount tokens with TokenReview, which, unlike a
// check of the signature, knows whether the token's pod still exists.
type Cluster struct {
	url    string
	token  TokenFile
	client *http.Client
}

// NewCluster returns a client of the API server at address, which it calls with token.
func NewCluster(address, caFile string, token TokenFile) (*Cluster, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" || u.Host == "" {
		return nil, fmt.Errorf("%q is not an API server's URL: write https://HOST:PORT", address)
	}
	certificates, err := textfile.Read(caFile, maxCAFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(certificates)) {
		return nil, fmt.Errorf("%s holds no certificate in PEM form", caFile)
	}
	if _, err := token.Read(); err != nil {
		return nil, err
	}
	return &Cluster{u.JoinPath(reviewPath).String(), token, &http.Client{
		Transport:     &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

type reviewStatus struct {
	Authenticated bool     `json:"authenticated"`
	Audiences     []string `json:"audiences"`
	Error         string   `json:"error"`
	User          struct {
		Username string              `json:"username"`
		Extra    map[string][]string `json:"extra"`
	} `json:"user"`
}

// Verify implements Verifier.
func (c *Cluster) Verify(ctx context.Context, token string, mesh identity.Pin, _ string) (Workload, error) {
	status, err := c.review(ctx, token, Audience(mesh))
	if err != nil {
		return Workload{}, err
	}
	account, isAccount := strings.CutPrefix(status.User.Username, accountPrefix)
	w := Workload{Name: strings.Replace(account, ":", "/", 1), Pod: cmp.Or(status.User.Extra[podNameKey]...), PodUID: cmp.Or(status.User.Extra[podUIDKey]...)}
	switch {
	case !status.Authenticated:
		return Workload{}, fmt.Errorf("%w by Kubernetes (%.300s): project one with the audience %s into a pod that exists", ErrRejected, status.Error, Audience(mesh))
	case !slices.Contains(status.Audiences, Audience(mesh)): // an authenticator need not know of audiences
		return Workload{}, fmt.Errorf("%w: project one with the audience %s", ErrRejected, Audience(mesh))
	case !isAccount || w.PodUID == "":
		return Workload{}, fmt.Errorf("%w, as it is not bound to a pod: use a projected ServiceAccount token", ErrRejected)
	}
	return w, nil
}

func (c *Cluster) review(ctx context.Context, token, audience string) (reviewStatus, error) {
	own, err := c.token.Read()
	body, encodeErr := json.Marshal(map[string]any{
		"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview",
		"spec": map[string]any{"token": token, "audiences": []string{audience}},
	})
	req, requestErr := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err := errors.Join(err, encodeErr, requestErr); err != nil {
		return reviewStatus{}, err
	}
	req.Header.Set("Authorization", "Bearer "+own)
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.client.Do(req)
	if err != nil {
		return reviewStatus{}, err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return reviewStatus{}, fmt.Errorf("the API server answered a TokenReview with %s: check that the gateway's ServiceAccount may create tokenreviews", resp.Status)
	}
	var review struct {
		Status reviewStatus `json:"status"`
	}
	err = json.UnmarshalRead(io.LimitReader(resp.Body, maxReview), &review)
	return review.Status, err
}
