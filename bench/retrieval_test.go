package bench

import (
	"cmp"
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"irca/gateway/embed"
)

var (
	retrieval = flag.String("retrieval", "", "`directory` with a folder for each set, as docs/discovery.md describes")
	python    = flag.String("python", "python3", "`interpreter` that has the packages of requirements.txt")
	model     = flag.String("model", embed.DefaultModel, "the `model` whose accuracy is measured")
	tuning    = flag.Bool("tuning", false, "use the half of the queries that is for tuning, not the half for reports")
)

type tool struct {
	ID          string         `json:"id"`
	Server      string         `json:"server"`
	Name        string         `json:"name"`
	Description string         `json:"description"`
	InputSchema jsontext.Value `json:"inputSchema"`
}

func (t tool) definition(b *testing.B) []byte {
	text, err := json.Marshal(map[string]any{"name": t.Name, "description": t.Description, "inputSchema": t.InputSchema}, json.Deterministic(true))
	must(b, err)
	return text
}

// plainTexts are what the original stack embeds.
func plainTexts(tools []tool) (texts []string) {
	for _, t := range tools {
		texts = append(texts, t.Name+": "+t.Description)
	}
	return texts
}

type query struct {
	Text    string   `json:"query"`
	Gold    []string `json:"gold"`    // any one is right; none if no tool fits
	Server  string   `json:"server"`  // if set, the only one that the caller sees
	Differs string   `json:"differs"` // "verb" or "subject", if it was written to miss that server's tools narrowly
}

func texts(queries []query) (texts []string) {
	for _, q := range queries {
		texts = append(texts, q.Text)
	}
	return texts
}

type dataSet struct {
	name    string
	tools   []tool
	queries []query
}

func readLines[T any](b *testing.B, path string) (values []T) {
	text, err := os.ReadFile(path)
	if os.IsNotExist(err) {
		return nil
	}
	must(b, err)
	for line := range strings.Lines(string(text)) {
		var v T
		must(b, json.Unmarshal([]byte(line), &v))
		values = append(values, v)
	}
	return values
}

// readSet keeps half of the queries, by a hash of their text, or of their server if they have one.
func readSet(b *testing.B, dir string) dataSet {
	queries := slices.DeleteFunc(readLines[query](b, filepath.Join(dir, "queries.jsonl")), func(q query) bool {
		return (sha256.Sum256([]byte(cmp.Or(q.Server, q.Text)))[0]%2 == 0) != *tuning
	})
	return dataSet{filepath.Base(dir), readLines[tool](b, filepath.Join(dir, "tools.jsonl")), queries}
}

// readRetrieval returns the sets that have queries, and the tools of the others.
func readRetrieval(b *testing.B) (sets []dataSet, distractors []tool) {
	if *retrieval == "" {
		fmt.Printf("\n%s needs data: see docs/discovery.md.\n", b.Name())
		b.SkipNow()
	}
	files, err := filepath.Glob(filepath.Join(*retrieval, "*", "tools.jsonl"))
	must(b, err)
	for _, file := range files {
		if set := readSet(b, filepath.Dir(file)); len(set.queries) > 0 {
			sets = append(sets, set)
		} else {
			distractors = append(distractors, set.tools...)
		}
	}
	if len(sets) == 0 || len(distractors) == 0 {
		b.Fatalf("%s needs a set with queries and one without", *retrieval)
	}
	return sets, distractors
}

func openModel(b *testing.B, name string) embed.Embedder {
	cache, err := os.UserCacheDir()
	must(b, err)
	embedder, err := embed.Open(b.Context(), embed.Config{
		Kind: embed.Local, Model: name, CacheDir: filepath.Join(cache, "irca", "models"), HubEndpoint: os.Getenv("HF_ENDPOINT"),
	})
	must(b, err)
	return embedder
}

// peers is a running peers.py.
type peers struct {
	process
	call func(method string, texts []string, answer any)
}

func startPeers(b *testing.B) peers {
	cmd := exec.CommandContext(b.Context(), *python, "peers.py")
	cmd.Env, cmd.Stderr = append(os.Environ(), "HF_HUB_DISABLE_PROGRESS_BARS=1", "TRANSFORMERS_VERBOSITY=error"), os.Stderr
	in, err := cmd.StdinPipe()
	must(b, err)
	out, err := cmd.StdoutPipe()
	must(b, err)
	must(b, cmd.Start())
	b.Cleanup(func() { _ = cmd.Wait() }) // it has been killed
	requests, answers := jsontext.NewEncoder(in), jsontext.NewDecoder(out)
	return peers{process{pid: cmd.Process.Pid}, func(method string, texts []string, answer any) {
		must(b, json.MarshalEncode(requests, map[string]any{"method": method, "texts": texts}))
		must(b, json.UnmarshalDecode(answers, answer))
	}}
}
