package embed

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const secret = "sk-secret"

// embeddings answers like OpenAI, but last input first. A vector is (1, the length of the text).
func embeddings(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Model string
		Input []string
	}
	if json.NewDecoder(r.Body).Decode(&request) != nil || request.Model != "small" || r.URL.Path != "/v1/embeddings" ||
		r.Header.Get("Authorization") != "Bearer "+secret || len(request.Input) > batchSize || slices.Contains(request.Input, "") {
		http.Error(w, "bad request with "+r.Header.Get("Authorization"), http.StatusBadRequest)
		return
	}
	var data []object
	for i, text := range slices.Backward(request.Input) {
		data = append(data, object{"index": i, "embedding": []int{1, len(text)}})
	}
	_ = json.NewEncoder(w).Encode(object{"data": data})
}

func TestOpenAIEmbedsInBatchesAndInOrder(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(embeddings))
	defer server.Close()
	texts, lengths := []string{"", "x" + strings.Repeat("é", maxInputBytes)}, []int{1, maxInputBytes - 1}
	for n := 1; n < 3*batchSize; n++ {
		texts, lengths = append(texts, strings.Repeat("x", n)), append(lengths, n)
	}
	for _, path := range []string{"/v1", "/v1/", "/v1/embeddings", "/v1?api-version=1"} {
		e := open(t, Config{Kind: OpenAI, URL: server.URL + path, Model: "small", Key: secret})
		vectors, err := e.Passages(t.Context(), texts)
		must(t, err)
		for i, length := range lengths {
			if v := vectors[i]; math.Round(float64(v[1]/v[0])) != float64(length) || math.Abs(dot(v, v)-1) > 1e-6 {
				t.Errorf("text %d of length %d has the vector %v", i, length, v)
			}
		}
	}
}

func TestOpenAIFitsWhatASmallEndpointRefuses(t *testing.T) {
	server := httptest.NewServer(http.MaxBytesHandler(http.HandlerFunc(embeddings), 600))
	defer server.Close()
	c := Config{Kind: OpenAI, URL: server.URL + "/v1", Model: "small", Key: secret}
	vectors, err := open(t, c).Passages(t.Context(), []string{"x", strings.Repeat("x", 4000), "xx", strings.Repeat("x", 400)})
	must(t, err)
	for i, length := range []float64{1, 500, 2, 400} {
		if got := math.Round(float64(vectors[i][1] / vectors[i][0])); got != length {
			t.Errorf("text %d arrived with %v bytes, want %v", i, got, length)
		}
	}
	c.Model = "unknown"
	_, err = Open(t.Context(), c)
	failsWith(t, err, "status 400 Bad Request: check the model's name")
}

// A script answers each request with its next handler, in memory, and then as OpenAI would.
type script struct{ handlers []http.HandlerFunc }

func (s *script) RoundTrip(r *http.Request) (*http.Response, error) {
	handler, w := embeddings, httptest.NewRecorder()
	if len(s.handlers) > 0 {
		handler, s.handlers = s.handlers[0], s.handlers[1:]
	}
	handler(w, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return w.Result(), nil
}

func TestOpenAIFailures(t *testing.T) {
	type handlers = []http.HandlerFunc
	status := func(code int, retryAfter string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", retryAfter)
			w.Header().Set("Location", "/v1/embeddings")
			http.Error(w, secret, code)
		}
	}
	answer := func(first, second string) handlers {
		return handlers{func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"data": [{"index": 0, "embedding": %s}%s]}`, first, second)
		}}
	}
	hang := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	const good = `, {"index": 1, "embedding": [1, 1]}`
	for name, c := range map[string]struct {
		handlers handlers
		err      string
		seconds  int // that pass, rounded down
	}{
		"recovers":        {handlers{status(503, "soon")}, "", 0},
		"waits as asked":  {handlers{status(429, "7"), status(429, "Sat, 01 Jan 2000 00:00:20 GMT")}, "", 20},
		"will not wait":   {handlers{status(429, "3600")}, "status 429", 0},
		"gives up":        {slices.Repeat(handlers{status(500, "2")}, attempts), "status 500", 6},
		"hangs once":      {handlers{hang}, "", 30},
		"hangs for good":  {slices.Repeat(handlers{hang}, attempts), "deadline exceeded", 120},
		"wrong key":       {handlers{status(401, "")}, "check the URL, the key", 0},
		"redirects":       {handlers{status(307, "")}, "status 307", 0},
		"too few":         {answer("[1, 1]", ""), "1 vectors for 2 texts", 0},
		"repeated index":  {answer("[1, 1]", `, {"index": 0, "embedding": [1, 1]}`), "index 0 is repeated", 0},
		"index too large": {answer("[1, 1]", `, {"index": 2, "embedding": [1, 1]}`), "index 2", 0},
		"another model":   {answer("[1, 1, 1]", good), "3 dimensions", 0},
		"zero":            {answer("[0, 0]", good), "zero", 0},
		"not numbers":     {answer(`"`+secret+`"`, good), "not a JSON list", 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := new(script)
				e := open(t, Config{Kind: OpenAI, URL: "https://endpoint.test/v1?key=" + secret, Model: "small", Key: secret, Client: &http.Client{Transport: s}})
				s.handlers = c.handlers
				start := time.Now()
				_, err := e.Passages(t.Context(), []string{secret, "b"})
				if c.err == "" {
					must(t, err)
				} else {
					failsWith(t, err, c.err)
				}
				if took := time.Since(start); int(took.Seconds()) != c.seconds || len(s.handlers) > 0 || strings.Contains(fmt.Sprint(err), secret) {
					t.Errorf("took %v, left %d answers unasked for, and said %v", took, len(s.handlers), err)
				}

				s.handlers, start = handlers{hang}, time.Now()
				if _, err := e.Query(t.Context(), "a"); err == nil || time.Since(start) != queryTimeout {
					t.Errorf("a query that hangs ended after %v with %v", time.Since(start), err)
				}
			})
		})
	}
}
