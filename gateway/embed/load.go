package embed

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"irca/gateway/embed/bert"
	"irca/gateway/embed/hub"
	"irca/gateway/embed/safetensors"
	"irca/gateway/embed/wordpiece"
	"irca/internal/textfile"
)

const (
	// encoderVersion changes whenever the same files would give other vectors.
	encoderVersion = 1

	maxJSONBytes    = 32 << 20
	maxWeightsBytes = 2 << 30 // BERT-large has 1.3 GB
)

// A recipe is what sentence-transformers does around the encoder.
type recipe struct {
	queryPrefix, passagePrefix string
	lowercase                  bool
	maxTokens                  int
	pooling                    bert.Pooling
}

// A loader reads a model's files, and keeps the SHA-256 of each.
type loader struct {
	source hub.Source
	sums   map[string]string
}

// load reads the small files first, so that an unsupported model costs no download of weights.
func load(ctx context.Context, source hub.Source, name string) (*local, error) {
	files := loader{source, map[string]string{}}
	var config bert.Config
	if err := files.json(ctx, "config.json", hub.Required, &config); err != nil {
		return nil, err
	}
	if err := config.Check(); err != nil {
		return nil, fmt.Errorf("config.json: %w", err)
	}
	var spec wordpiece.Spec
	if err := files.json(ctx, "tokenizer.json", hub.Required, &spec); err != nil {
		return nil, err
	}
	tokenizer, err := wordpiece.New(spec, config.Vocabulary)
	if err != nil {
		return nil, fmt.Errorf("tokenizer.json: %w", err)
	}
	l := &local{tokenizer: tokenizer}
	if l.recipe, err = files.recipe(ctx, name, config.Positions); err != nil {
		return nil, err
	}
	if l.encoder, err = files.encoder(ctx, config); err != nil {
		return nil, err
	}
	if maps.Equal(files.sums, defaultFiles) { // a copy in a folder is the same model
		name = DefaultModel
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%d %q %q %q", encoderVersion, files.sums, l.queryPrefix, l.passagePrefix))
	l.id = fmt.Sprintf("%s@%.8x", name, digest)
	_, err = l.Query(ctx, "")
	return l, err
}

func (l loader) file(ctx context.Context, want hub.Want) (hub.File, error) {
	f, err := l.source.Get(ctx, want)
	if err == nil {
		l.sums[want.Name] = f.SHA256
	}
	return f, err
}

// json leaves v as it is if an optional file is absent.
func (l loader) json(ctx context.Context, name string, need hub.Need, v any) error {
	f, err := l.file(ctx, hub.Want{Name: name, Need: need, MaxBytes: maxJSONBytes})
	if need == hub.Optional && errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	text, err := textfile.Read(f.Path, maxJSONBytes)
	if err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(text), v); err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	return nil
}

func (l loader) encoder(ctx context.Context, config bert.Config) (*bert.Encoder, error) {
	f, err := l.file(ctx, hub.Want{Name: "model.safetensors", Need: hub.Required, MaxBytes: maxWeightsBytes})
	if err != nil {
		return nil, err
	}
	weights, err := safetensors.Open(f.Path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	defer weights.Close()
	encoder, err := bert.Load(config, weights)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	return encoder, nil
}

func (l loader) recipe(ctx context.Context, name string, positions int) (r recipe, err error) {
	var settings struct {
		MaxTokens int  `json:"max_seq_length"`
		Lowercase bool `json:"do_lower_case"`
	}
	if err := l.json(ctx, "sentence_bert_config.json", hub.Optional, &settings); err != nil {
		return r, err
	}
	r.lowercase, r.maxTokens = settings.Lowercase, min(cmp.Or(settings.MaxTokens, positions), positions)
	if r.maxTokens < 2 {
		return r, fmt.Errorf("sentence_bert_config.json: max_seq_length %d leaves no room for text", r.maxTokens)
	}

	var declared struct {
		Prompts struct{ Query, Document, Passage string }
	}
	if err := l.json(ctx, "config_sentence_transformers.json", hub.Optional, &declared); err != nil {
		return r, err
	}
	r.queryPrefix, r.passagePrefix = declared.Prompts.Query, cmp.Or(declared.Prompts.Document, declared.Prompts.Passage)
	// The E5 family was trained with prefixes that its files do not declare.
	if r.queryPrefix == "" && slices.Contains(strings.Split(strings.ToLower(path.Base(name)), "-"), "e5") {
		r.queryPrefix, r.passagePrefix = "query: ", "passage: "
	}

	r.pooling, err = l.pooling(ctx)
	return r, err
}

// pooling is the mean for a bare BERT model, as in sentence-transformers.
func (l loader) pooling(ctx context.Context) (bert.Pooling, error) {
	var modules []struct{ Path, Type string }
	if err := l.json(ctx, "modules.json", hub.Optional, &modules); err != nil {
		return 0, err
	}
	modes := []string{"mean"}
	for _, m := range modules {
		switch path.Ext(m.Type) {
		case ".Transformer", ".Normalize":
		case ".Pooling":
			var settings map[string]any
			if err := l.json(ctx, path.Join(m.Path, "config.json"), hub.Required, &settings); err != nil {
				return 0, err
			}
			modes = poolingModes(settings)
		default:
			return 0, fmt.Errorf("modules.json: module %q: %w", m.Type, errors.ErrUnsupported)
		}
	}
	switch strings.Join(modes, " ") {
	case "mean", "mean_tokens":
		return bert.Mean, nil
	case "cls", "cls_token":
		return bert.First, nil
	}
	return 0, fmt.Errorf("pooling by %q, not by mean or [CLS] alone: %w", modes, errors.ErrUnsupported)
}

// poolingModes reads both spellings: "pooling_mode": "mean" and "pooling_mode_mean_tokens": true.
func poolingModes(settings map[string]any) (modes []string) {
	for key, value := range settings {
		if mode, ok := strings.CutPrefix(key, "pooling_mode_"); ok && value == true {
			modes = append(modes, mode)
		} else if key == "pooling_mode" {
			modes = append(modes, fmt.Sprint(value))
		} else if key == "include_prompt" && value == false {
			modes = append(modes, "leaving out the prompt")
		}
	}
	slices.Sort(modes)
	return modes
}
