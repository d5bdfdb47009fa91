package wordpiece

import (
	"encoding/json"
	"errors"
	"fmt"
)

const (
	maxWordLimit   = 1000 // characters; splitting a word takes time in its square
	maxAddedTokens = 1000
)

// A Spec is the content of Hugging Face's tokenizer.json.
type Spec struct {
	AddedTokens []addedToken `json:"added_tokens"`
	Normalizer  struct {
		Type         string
		Clean        bool  `json:"clean_text"`
		Chinese      bool  `json:"handle_chinese_chars"`
		StripAccents *bool `json:"strip_accents"` // as Lowercase if null
		Lowercase    bool
	}
	PreTokenizer struct{ Type string } `json:"pre_tokenizer"`
	Model        struct {
		Type    string
		Unknown string          `json:"unk_token"`
		Prefix  string          `json:"continuing_subword_prefix"`
		MaxWord int             `json:"max_input_chars_per_word"`
		Vocab   json.RawMessage // whose form depends on Type
	}
}

// An addedToken, such as [SEP], is recognised in text before anything else is done to it.
type addedToken struct {
	ID         int32
	Content    string
	Normalized bool
	SingleWord bool `json:"single_word"`
}

// New returns the tokenizer that spec describes. Its ids are all below size.
func New(spec Spec, size int) (*Tokenizer, error) {
	m, n := spec.Model, spec.Normalizer
	// Files from before 2021 leave the model's type out.
	if m.Type != "WordPiece" && m.Type != "" || n.Type != "BertNormalizer" || spec.PreTokenizer.Type != "BertPreTokenizer" {
		return nil, fmt.Errorf("a %q tokenizer with %q and %q, not BERT's WordPiece: %w", m.Type, n.Type, spec.PreTokenizer.Type, errors.ErrUnsupported)
	}
	if m.MaxWord < 1 || m.MaxWord > maxWordLimit || len(spec.AddedTokens) > maxAddedTokens {
		return nil, fmt.Errorf("max_input_chars_per_word must be 1 to %d, and added_tokens at most %d: %w", maxWordLimit, maxAddedTokens, errors.ErrUnsupported)
	}
	t := &Tokenizer{
		prefix: m.Prefix, maxWord: m.MaxWord,
		clean: n.Clean, chinese: n.Chinese, lowercase: n.Lowercase, stripAccents: n.Lowercase,
	}
	if n.StripAccents != nil {
		t.stripAccents = *n.StripAccents
	}
	if err := json.Unmarshal(m.Vocab, &t.vocab); err != nil {
		return nil, fmt.Errorf("vocab: %w", err)
	}
	for token, id := range t.vocab {
		if id < 0 || int(id) >= size {
			return nil, fmt.Errorf("token %q has id %d, outside the model's %d", token, id, size)
		}
	}
	for _, a := range spec.AddedTokens {
		if a.Normalized || a.SingleWord || a.Content == "" || a.ID < 0 || int(a.ID) >= size {
			return nil, fmt.Errorf("added token %q is not one of the model's, matched as it stands: %w", a.Content, errors.ErrUnsupported)
		}
		t.added[a.Content[0]] = append(t.added[a.Content[0]], a)
	}
	for _, token := range []string{"[CLS]", "[SEP]", m.Unknown} {
		if _, ok := t.vocab[token]; !ok {
			return nil, fmt.Errorf("a vocab without %q: %w", token, errors.ErrUnsupported)
		}
	}
	t.first, t.last, t.unknown = t.vocab["[CLS]"], t.vocab["[SEP]"], t.vocab[m.Unknown]
	return t, nil
}
