package embed

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"irca/gateway/embed/bert"
	"irca/gateway/embed/hub"
	"irca/gateway/embed/wordpiece"
)

// DefaultModel is the model of a Local embedder that names none.
const DefaultModel = "sentence-transformers/all-MiniLM-L6-v2"

const (
	defaultRevision = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
	defaultEndpoint = "https://huggingface.co"
)

// defaultFiles has the SHA-256 of each file of DefaultModel at defaultRevision.
var defaultFiles = map[string]string{
	"1_Pooling/config.json":             "4be450dde3b0273bb9787637cfbd28fe04a7ba6ab9d36ac48e92b11e350ffc23",
	"config.json":                       "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41",
	"config_sentence_transformers.json": "061ca9d39661d6c6d6de5ba27f79a1cd5770ea247f8d46412a68a498dc5ac9f3",
	"model.safetensors":                 "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
	"modules.json":                      "84e40c8e006c9b1d6c122e02cba9b02458120b5fb0c87b746c41e0207cf642cf",
	"sentence_bert_config.json":         "fc1993fde0a95c24ec6c022539d41cf6e2f7c9721e5415d6fb6897472a9cd4b7",
	"tokenizer.json":                    "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
}

// local runs a sentence-transformers model in this process.
type local struct {
	id        string
	tokenizer *wordpiece.Tokenizer
	encoder   *bert.Encoder
	recipe
}

// isFolder goes by spelling alone, so that what is on disk cannot stand in for a pinned model.
func isFolder(model string) bool {
	return filepath.IsAbs(model) || strings.HasPrefix(model, ".")
}

func (c Config) checkLocal() error {
	model := cmp.Or(c.Model, DefaultModel)
	if isFolder(model) {
		return nil
	}
	if !hub.ValidName(model) {
		return fmt.Errorf("model %q is neither OWNER/NAME on the hub nor a folder, which starts with / or ./", model)
	}
	return checkURL("HF_ENDPOINT", cmp.Or(c.HubEndpoint, defaultEndpoint), defaultEndpoint, c.HubToken)
}

func openLocal(ctx context.Context, c Config) (Embedder, error) {
	model := cmp.Or(c.Model, DefaultModel)
	var source hub.Source
	var name string
	if isFolder(model) {
		source, name = hub.Folder(model), filepath.Base(model)
	} else {
		repo := &hub.Repo{
			Endpoint: cmp.Or(c.HubEndpoint, defaultEndpoint), Token: c.HubToken,
			CacheDir: c.CacheDir, Client: c.Client, Progress: c.Progress, Log: c.Log,
		}
		repo.Name, repo.Revision, _ = strings.Cut(model, "@")
		if model == DefaultModel {
			repo.Revision, repo.Pinned = defaultRevision, defaultFiles
		}
		source, name = repo, repo.Name
	}
	l, err := load(ctx, source, name)
	if err != nil {
		return nil, fmt.Errorf("model %s: %w", model, err)
	}
	return l, nil
}

func (l *local) Model() string { return l.id }

func (l *local) Query(ctx context.Context, text string) ([]float32, error) {
	return l.embed(ctx, l.queryPrefix+text)
}

func (l *local) Passages(ctx context.Context, texts []string) ([][]float32, error) {
	vectors := make([][]float32, len(texts))
	for i, text := range texts {
		var err error
		if vectors[i], err = l.embed(ctx, l.passagePrefix+text); err != nil {
			return nil, err
		}
	}
	return vectors, nil
}

func (l *local) embed(ctx context.Context, text string) ([]float32, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if l.lowercase {
		text = strings.ToLower(text)
	}
	v := l.encoder.Encode(l.tokenizer.Encode(text, l.maxTokens), l.pooling)
	return v, normalize(v)
}
