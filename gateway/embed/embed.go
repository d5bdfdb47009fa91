// Package embed turns text into vectors whose dot product measures likeness of meaning,
// with a BERT model in this process or through an OpenAI-compatible endpoint.
package embed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/url"
)

// An Embedder returns vectors of unit length. It is safe for concurrent use,
// and a call computes on the caller's goroutine alone.
type Embedder interface {
	// Model names the vector space, as NAME@DIGEST. Vectors compare only within one.
	Model() string
	// Query embeds what someone is looking for.
	Query(ctx context.Context, text string) ([]float32, error)
	// Passages embeds what may be found, in the order given.
	Passages(ctx context.Context, texts []string) ([][]float32, error)
}

// The kinds of embedder.
const (
	Local   = "local"
	OpenAI  = "openai"
	Lexical = "lexical" // none at all
)

// Config chooses an embedder.
type Config struct {
	Kind string
	// Model is, for Local, OWNER/NAME[@REVISION] on the hub or the path of a folder, by default
	// DefaultModel. For OpenAI it is the endpoint's name for the model.
	Model string

	CacheDir    string    // where Local keeps downloads; processes may share it
	HubEndpoint string    // Hugging Face if empty
	HubToken    string    // for private models
	Progress    io.Writer // a terminal to draw downloads on; if nil, they are logged

	URL string // for OpenAI: what precedes /embeddings
	Key string

	Log    *slog.Logger // may be nil
	Client *http.Client // may be nil
}

// Check reports settings that can never work. It does no I/O.
func (c Config) Check() error {
	switch c.Kind {
	case Lexical:
		return nil
	case Local:
		return c.checkLocal()
	case OpenAI:
		if c.Model == "" {
			return errors.New("the openai embedder needs the name of a model, such as text-embedding-3-small")
		}
		return checkURL("the openai embedder's URL", c.URL, "https://api.openai.com/v1", c.Key)
	}
	return fmt.Errorf("unknown embedder %q: use %s, %s or %s", c.Kind, Local, OpenAI, Lexical)
}

// checkURL does not quote the URL, which may hold a secret.
func checkURL(what, address, example, credential string) error {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return fmt.Errorf("%s must be an http or https URL, such as %s", what, example)
	}
	if credential != "" && u.Scheme == "http" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		return fmt.Errorf("%s is plain HTTP to another host, which would expose its key or token: use https, or set none", what)
	}
	return nil
}

// Open returns an embedder that has shown that it works, or nil for Lexical. It blocks while
// a model downloads. A failure is worth another try unless it is errors.ErrUnsupported.
func Open(ctx context.Context, c Config) (Embedder, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	c.Client = cmp.Or(c.Client, http.DefaultClient)
	switch c.Kind {
	case Local:
		return openLocal(ctx, c)
	case OpenAI:
		return openRemote(ctx, c)
	}
	return nil, nil
}

// normalize scales v to unit length.
func normalize(v []float32) error {
	var squares float64
	for _, x := range v {
		squares += float64(x) * float64(x)
	}
	if squares == 0 || math.IsNaN(squares) || math.IsInf(squares, 0) {
		return errors.New("the model gave a vector that is empty, zero or not finite")
	}
	scale := 1 / math.Sqrt(squares)
	for i, x := range v {
		v[i] = float32(float64(x) * scale)
	}
	return nil
}
