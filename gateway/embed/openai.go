package embed

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// OpenAI takes 8,192 tokens in an input and 300,000 in a request, and no token is shorter
	// than a byte. Text Embeddings Inference takes 32 inputs by default.
	maxInputBytes = 8000
	batchSize     = 32
	minInputBytes = 128 // fits any model

	maxAnswerBytes = 32 << 20
	attempts       = 4
	firstPause     = 250 * time.Millisecond
	attemptTimeout = 30 * time.Second
	queryTimeout   = 5 * time.Second // for all attempts: someone is waiting
	batchTimeout   = 2 * time.Minute
)

// remote asks an OpenAI-compatible endpoint. Its errors quote neither the endpoint's
// answers, which may repeat the key or the text, nor its URL.
type remote struct {
	client     http.Client
	url, key   string
	model, id  string
	dimensions int
}

func openRemote(ctx context.Context, c Config) (Embedder, error) {
	u, err := url.Parse(c.URL)
	if err != nil {
		return nil, err
	}
	if u = u.JoinPath(); !strings.HasSuffix(u.Path, "/embeddings") {
		u = u.JoinPath("embeddings")
	}
	r := &remote{client: *c.Client, url: u.String(), key: c.Key, model: c.Model}
	r.client.Timeout = attemptTimeout
	r.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	probe, err := r.Passages(ctx, []string{"irca"})
	if err != nil {
		return nil, err
	}
	r.dimensions = len(probe[0])
	r.id = fmt.Sprintf("openai:%s@%.8x", c.Model, sha256.Sum256(fmt.Appendln(nil, u.Host, u.Path, r.dimensions)))
	return r, nil
}

func (r *remote) Model() string { return r.id }

func (r *remote) Query(ctx context.Context, text string) ([]float32, error) {
	vectors, err := r.batch(ctx, []string{text}, queryTimeout)
	if err != nil {
		return nil, err
	}
	return vectors[0], nil
}

func (r *remote) Passages(ctx context.Context, texts []string) ([][]float32, error) {
	vectors := make([][]float32, 0, len(texts))
	for chunk := range slices.Chunk(texts, batchSize) {
		some, err := r.batch(ctx, chunk, batchTimeout)
		if err != nil {
			return nil, err
		}
		vectors = append(vectors, some...)
	}
	return vectors, nil
}

func (r *remote) batch(ctx context.Context, texts []string, timeout time.Duration) ([][]float32, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	inputs := make([]string, len(texts))
	for i, text := range texts {
		inputs[i] = cut(text, maxInputBytes)
	}
	return r.fit(ctx, inputs)
}

// cut never returns an empty input, which OpenAI refuses.
func cut(text string, size int) string {
	return cmp.Or(strings.ToValidUTF8(text[:min(len(text), size)], ""), " ")
}

// An inputError may mean that the endpoint takes fewer or shorter inputs.
type inputError struct{ error }

// fit halves a refused batch, and then a refused text, so that one long text fails no others.
func (r *remote) fit(ctx context.Context, inputs []string) ([][]float32, error) {
	vectors, err := r.persist(ctx, inputs)
	_, refused := errors.AsType[inputError](err)
	switch {
	case refused && len(inputs) > 1:
		first, err := r.fit(ctx, inputs[:len(inputs)/2])
		if err != nil {
			return nil, err
		}
		second, err := r.fit(ctx, inputs[len(inputs)/2:])
		return append(first, second...), err
	case refused && len(inputs[0]) > minInputBytes:
		return r.fit(ctx, []string{cut(inputs[0], len(inputs[0])/2)})
	}
	return vectors, err
}

// A passingError may not recur, once the time that the endpoint asked for is over.
type passingError struct {
	error
	after time.Duration
}

func (e passingError) Unwrap() error { return e.error }

// persist asks until it has an answer or no attempts left. The context must have a deadline.
func (r *remote) persist(ctx context.Context, inputs []string) ([][]float32, error) {
	deadline, _ := ctx.Deadline()
	for attempt, backoff := 1, firstPause; ; attempt, backoff = attempt+1, 2*backoff {
		vectors, err := r.ask(ctx, inputs)
		if err == nil {
			return vectors, nil
		}
		passing, again := errors.AsType[passingError](err)
		pause := max(passing.after, backoff+rand.N(backoff/2))
		if !again || attempt == attempts || pause > time.Until(deadline) {
			return nil, fmt.Errorf("embeddings endpoint: %w", err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (r *remote) ask(ctx context.Context, inputs []string) ([][]float32, error) {
	body, err := json.Marshal(map[string]any{"model": r.model, "input": inputs, "encoding_format": "float"})
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if r.key != "" {
		req.Header.Set("Authorization", "Bearer "+r.key)
	}
	resp, err := r.client.Do(req)
	if err != nil {
		return nil, passingError{error: errors.Unwrap(err)} // without the URL
	}
	defer resp.Body.Close()
	switch code := resp.StatusCode; {
	case code == http.StatusRequestTimeout, code == http.StatusTooManyRequests, code >= http.StatusInternalServerError:
		return nil, passingError{fmt.Errorf("status %d %s", code, http.StatusText(code)), retryAfter(resp.Header)}
	case code == http.StatusBadRequest, code == http.StatusRequestEntityTooLarge, code == http.StatusUnprocessableEntity:
		return nil, inputError{fmt.Errorf("status %d %s: check the model's name", code, http.StatusText(code))}
	case code != http.StatusOK:
		return nil, fmt.Errorf("status %d %s: check the URL, the key and the model's name", code, http.StatusText(code))
	}
	answer, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
	if err != nil {
		return nil, passingError{error: err}
	}
	return r.parse(answer, len(inputs))
}

// retryAfter reads seconds or a date (RFC 9110, section 10.2.3).
func retryAfter(h http.Header) time.Duration {
	value := h.Get("Retry-After")
	if date, err := http.ParseTime(value); err == nil {
		return time.Until(date)
	}
	seconds, _ := strconv.ParseInt(value, 10, 32)
	return time.Duration(seconds) * time.Second
}

func (r *remote) parse(answer []byte, count int) ([][]float32, error) {
	var list struct {
		Data []struct {
			Index     int
			Embedding []float32
		}
	}
	if json.Unmarshal(answer, &list) != nil {
		return nil, fmt.Errorf("the answer is not a JSON list of embeddings of at most %d MiB", maxAnswerBytes>>20)
	}
	if len(list.Data) != count {
		return nil, fmt.Errorf("%d vectors for %d texts", len(list.Data), count)
	}
	vectors := make([][]float32, count)
	for _, item := range list.Data {
		if item.Index < 0 || item.Index >= count || vectors[item.Index] != nil {
			return nil, fmt.Errorf("index %d is repeated or out of range", item.Index)
		}
		if r.dimensions != 0 && len(item.Embedding) != r.dimensions {
			return nil, fmt.Errorf("a vector of %d dimensions, where earlier ones had %d", len(item.Embedding), r.dimensions)
		}
		if err := normalize(item.Embedding); err != nil {
			return nil, err
		}
		vectors[item.Index] = item.Embedding
	}
	return vectors, nil
}
