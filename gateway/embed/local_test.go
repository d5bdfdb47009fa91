package embed

import (
	"context"
	"errors"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

func open(t *testing.T, c Config) Embedder {
	t.Helper()
	e, err := Open(t.Context(), c)
	must(t, err)
	return e
}

func query(t *testing.T, e Embedder, text string) []float32 {
	t.Helper()
	v, err := e.Query(t.Context(), text)
	must(t, err)
	return v
}

func failsWith(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func TestVectorsAreThoseOfBERT(t *testing.T) {
	m := newTinyModel()
	e := open(t, Config{Kind: Local, Model: m.save(t, "tiny")})
	for _, tokens := range []int{positions, 2, 3, 4, 5, 9, 32, 33} {
		isMean(t, query(t, e, sentence(tokens)), m.states(sentence(tokens)))
	}
	isMean(t, query(t, e, sentence(10_000)), m.states(sentence(positions)))
}

func TestTheFirstBERTModelsNamesAreRead(t *testing.T) {
	m, old := newTinyModel(), newTinyModel()
	clear(old.weights)
	for name := range m.weights {
		oldName := "bert." + strings.NewReplacer("Norm.weight", "Norm.gamma", "Norm.bias", "Norm.beta").Replace(name)
		old.weights[oldName], old.shapes[oldName] = m.weights[name], m.shapes[name]
	}
	isMean(t, query(t, open(t, Config{Kind: Local, Model: old.save(t, "old")}), "a doctor"), m.states("a doctor"))
}

func TestAVectorDependsOnItsTextAlone(t *testing.T) {
	e := open(t, Config{Kind: Local, Model: newTinyModel().save(t, "tiny")})
	var texts []string
	var want [][]float32
	for tokens := 2; tokens <= positions; tokens++ {
		texts, want = append(texts, sentence(tokens)), append(want, query(t, e, sentence(tokens)))
	}
	slices.Reverse(texts)
	slices.Reverse(want)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			if got, err := e.Passages(t.Context(), texts); err != nil || !slices.EqualFunc(got, want, slices.Equal) {
				t.Errorf("the vectors changed; error %v", err)
			}
		})
	}
	wg.Wait()

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := e.Passages(ctx, texts)
	failsWith(t, err, "canceled")
}

func TestAModelsOwnSettingsApply(t *testing.T) {
	plain := newTinyModel()
	ids := map[string]bool{}
	for name, c := range map[string]struct {
		change         func(*tinyModel)
		query, passage [][]float64
	}{
		"bare":     {func(*tinyModel) {}, plain.states("[UNK] a"), plain.states("a")},
		"e5-small": {func(*tinyModel) {}, plain.states("query : [UNK] a"), plain.states("passage : a")},
		"prompts": {func(m *tinyModel) {
			m.json["config_sentence_transformers.json"] = object{"prompts": object{"query": "for ", "document": "the "}}
		}, plain.states("for [UNK] a"), plain.states("the a")},
		"short-and-uncased": {func(m *tinyModel) {
			m.json["sentence_bert_config.json"] = object{"max_seq_length": 3, "do_lower_case": true}
		}, plain.states("book"), plain.states("a")},
		"cls": {func(m *tinyModel) {
			m.pool(object{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false})
		}, plain.states("[UNK] a")[:1], plain.states("a")[:1]},
		"newer-mean": {func(m *tinyModel) {
			m.pool(object{"pooling_mode": "mean", "include_prompt": true})
		}, plain.states("[UNK] a"), plain.states("a")},
	} {
		t.Run(name, func(t *testing.T) {
			m := newTinyModel()
			c.change(m)
			dir := m.save(t, name)
			e := open(t, Config{Kind: Local, Model: dir})
			isMean(t, query(t, e, "Book a"), c.query)
			passages, err := e.Passages(t.Context(), []string{"a"})
			must(t, err)
			isMean(t, passages[0], c.passage)

			digest, named := strings.CutPrefix(e.Model(), name+"@")
			if again := open(t, Config{Kind: Local, Model: dir}).Model(); !named || ids[digest] || again != e.Model() {
				t.Errorf("the model is %q, then %q; others are %v", e.Model(), again, ids)
			}
			ids[digest] = true
		})
	}
}

func TestModelsThatCannotRunAreRefusedWithTheCause(t *testing.T) {
	set := func(file, key string, value any) func(*tinyModel) {
		return func(m *tinyModel) { m.json[file].(object)[key] = value }
	}
	const bias = "encoder.layer.1.output.dense.bias"
	for want, c := range map[string]struct {
		change      func(*tinyModel)
		unsupported bool
	}{
		`model_type is "mpnet"`:        {set("config.json", "model_type", "mpnet"), true},
		`hidden_act is "relu"`:         {set("config.json", "hidden_act", "relu"), true},
		`"alibi"`:                      {set("config.json", "position_embedding_type", "alibi"), true},
		"out of range":                 {set("config.json", "num_attention_heads", 0), true},
		"multiples of 64":              {set("config.json", "hidden_size", 312), true},
		`a "Unigram" tokenizer`:        {set("tokenizer.json", "model", object{"type": "Unigram", "vocab": []any{}}), true},
		`pooling by ["max_tokens"]`:    {func(m *tinyModel) { m.pool(object{"pooling_mode_max_tokens": true}) }, true},
		`module "models.Dense"`:        {func(m *tinyModel) { m.json["modules.json"] = []object{{"type": "models.Dense"}} }, true},
		"outside the model's folder":   {func(m *tinyModel) { m.json["modules.json"] = []object{{"type": ".Pooling", "path": ".."}} }, false},
		"outside the model's 5":        {set("config.json", "vocab_size", 5), false},
		"[192], not [128]":             {set("config.json", "intermediate_size", 128), false},
		"tokenizer.json: no such file": {func(m *tinyModel) { delete(m.json, "tokenizer.json") }, false},
		bias + `" is missing`:          {func(m *tinyModel) { delete(m.weights, bias) }, false},
		"not finite":                   {func(m *tinyModel) { m.weights[bias][0] = math.NaN() }, false},
	} {
		m := newTinyModel()
		c.change(m)
		e, err := Open(t.Context(), Config{Kind: Local, Model: m.save(t, "tiny")})
		failsWith(t, err, want)
		if e != nil || errors.Is(err, errors.ErrUnsupported) != c.unsupported {
			t.Errorf("got %v and %v, want unsupported: %t", e, err, c.unsupported)
		}
	}
}

func TestAModelFromTheHubOpensOfflineAfterwards(t *testing.T) {
	m := newTinyModel()
	server := httptest.NewServer(http.StripPrefix("/owner/tiny/resolve/v2", http.FileServer(http.Dir(m.save(t, "tiny")))))
	c := Config{Kind: Local, Model: "owner/tiny@v2", HubEndpoint: server.URL + "/", CacheDir: t.TempDir()}
	first := open(t, c)
	server.Close()
	second := open(t, c)
	isMean(t, query(t, second, "a doctor"), m.states("a doctor"))
	if first.Model() != second.Model() || !strings.HasPrefix(first.Model(), "owner/tiny@") {
		t.Errorf("the model is %q, then %q", first.Model(), second.Model())
	}
}

func TestAHubCannotReplaceTheDefaultModel(t *testing.T) {
	files := http.FileServer(http.Dir(newTinyModel().save(t, "tiny")))
	server := httptest.NewServer(http.StripPrefix("/"+DefaultModel+"/resolve/"+defaultRevision, files))
	defer server.Close()
	_, err := Open(t.Context(), Config{Kind: Local, HubEndpoint: server.URL, CacheDir: t.TempDir()})
	failsWith(t, err, "not the pinned")
}

func TestSettingsSavedOnWindowsAreRead(t *testing.T) {
	dir := newTinyModel().save(t, "tiny")
	must(t, os.WriteFile(filepath.Join(dir, "sentence_bert_config.json"), []byte("\ufeff{\r\n\"max_seq_length\": 1}\r\n"), 0o600))
	_, err := Open(t.Context(), Config{Kind: Local, Model: dir})
	failsWith(t, err, "max_seq_length 1 leaves no room")
}

func TestCheck(t *testing.T) {
	for want, c := range map[string]Config{
		`unknown embedder ""`:       {},
		"neither OWNER/NAME":        {Kind: Local, Model: "a/../b"},
		"HF_ENDPOINT must be":       {Kind: Local, HubEndpoint: "hub.example"},
		"needs the name of a model": {Kind: OpenAI, URL: "http://localhost/v1"},
		"URL is plain HTTP":         {Kind: OpenAI, Model: "m", URL: "http://endpoint.test/v1", Key: secret},
		"HF_ENDPOINT is plain HTTP": {Kind: Local, HubEndpoint: "http://hub.test", HubToken: secret},
		"URL must be an http":       {Kind: OpenAI, Model: "m", URL: "localhost:11434"},
	} {
		failsWith(t, c.Check(), want)
	}
	if e := open(t, Config{Kind: Lexical}); e != nil {
		t.Errorf("lexical opened %v", e)
	}
}
