package bert

import (
	"errors"
	"fmt"

	"irca/gateway/embed/kernel"
	"irca/gateway/embed/safetensors"
)

// Limits on a model's shape, well above BERT-large's. They keep sums of products within 32 bits.
const (
	maxWidth      = 1 << 14
	maxLayers     = 128
	maxPositions  = 1 << 13
	maxVocabulary = 1 << 22
)

// Config is the content of Hugging Face's config.json.
type Config struct {
	Type         string  `json:"model_type"`
	Activation   string  `json:"hidden_act"`
	PositionType string  `json:"position_embedding_type"`
	Vocabulary   int     `json:"vocab_size"`
	Positions    int     `json:"max_position_embeddings"`
	Segments     int     `json:"type_vocab_size"`
	Layers       int     `json:"num_hidden_layers"`
	Heads        int     `json:"num_attention_heads"`
	Hidden       int     `json:"hidden_size"`
	Intermediate int     `json:"intermediate_size"`
	Epsilon      float32 `json:"layer_norm_eps"`
}

// Check returns errors.ErrUnsupported, with the reason, if Load could not run the model.
func (c Config) Check() error {
	within := func(n, limit int) bool { return 0 < n && n <= limit }
	var problem string
	switch {
	case c.Type != "bert":
		problem = fmt.Sprintf("model_type is %q, not \"bert\"", c.Type)
	case c.Activation != "gelu" && c.Activation != "gelu_new" && c.Activation != "gelu_pytorch_tanh":
		problem = fmt.Sprintf("hidden_act is %q, not \"gelu\"", c.Activation)
	case c.PositionType != "absolute" && c.PositionType != "":
		problem = fmt.Sprintf("position_embedding_type is %q, not \"absolute\"", c.PositionType)
	case !within(c.Vocabulary, maxVocabulary), !within(c.Positions, maxPositions), !within(c.Segments, maxPositions),
		!within(c.Layers, maxLayers), !within(c.Hidden, maxWidth), !within(c.Heads, c.Hidden), !within(c.Intermediate, maxWidth):
		problem = "a size is missing or out of range"
	case c.Hidden%kernel.Block != 0, c.Intermediate%kernel.Block != 0, c.Hidden%(c.Heads*kernel.FloatColumns) != 0:
		problem = fmt.Sprintf("the layers' widths are not multiples of %d, or the heads' of %d", kernel.Block, kernel.FloatColumns)
	default:
		return nil
	}
	return fmt.Errorf("%s: %w", problem, errors.ErrUnsupported)
}

// Load quantises a model's weights for this processor.
func Load(c Config, file *safetensors.File) (*Encoder, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	r := reader{file: file, kernels: kernel.Supported()[0]}
	if file.Has("bert.embeddings.word_embeddings.weight") { // saved along with a head
		r.prefix = "bert."
	}
	e := &Encoder{config: c, kernels: r.kernels, layers: make([]layer, c.Layers)}
	e.scratch.New = func() any { return new(scratch) }

	r.table(&e.words, "embeddings.word_embeddings.weight", c.Vocabulary, c.Hidden)
	e.positions = r.floats("embeddings.position_embeddings.weight", c.Positions, c.Hidden)
	segments := r.floats("embeddings.token_type_embeddings.weight", c.Segments, c.Hidden)
	e.norm = r.norm("embeddings.LayerNorm", c.Hidden)
	for i := range e.layers {
		l, name := &e.layers[i], fmt.Sprintf("encoder.layer.%d.", i)
		for _, part := range []string{"query", "key", "value"} {
			r.linear(&l.qkv, name+"attention.self."+part, c.Hidden, c.Hidden)
		}
		r.linear(&l.merge, name+"attention.output.dense", c.Hidden, c.Hidden)
		l.attentionNorm = r.norm(name+"attention.output.LayerNorm", c.Hidden)
		r.linear(&l.up, name+"intermediate.dense", c.Intermediate, c.Hidden)
		r.linear(&l.down, name+"output.dense", c.Hidden, c.Intermediate)
		l.outputNorm = r.norm(name+"output.LayerNorm", c.Hidden)
	}
	if r.err != nil {
		return nil, r.err
	}
	for i := range e.positions {
		e.positions[i] += segments[i%c.Hidden] // all text is of the first segment
	}
	return e, nil
}

// A reader does nothing after its first error. It allocates only for tensors that the file has.
type reader struct {
	file    *safetensors.File
	prefix  string
	kernels *kernel.Set
	buffer  []float32
	err     error
}

func (r *reader) tensor(name string, shape ...int) (t safetensors.Tensor, ok bool) {
	if r.err == nil {
		t, r.err = r.file.Tensor(r.prefix+name, shape...)
	}
	return t, r.err == nil
}

// next returns the next n values of t, until the next call.
func (r *reader) next(t safetensors.Tensor, n int) []float32 {
	if resize(&r.buffer, n); r.err == nil {
		r.err = t.Read(r.buffer)
	}
	return r.buffer
}

func (r *reader) floats(name string, shape ...int) []float32 {
	t, ok := r.tensor(name, shape...)
	if !ok {
		return nil
	}
	count := 1
	for _, n := range shape {
		count *= n
	}
	values := make([]float32, count)
	r.err = t.Read(values)
	return values
}

func (r *reader) norm(name string, width int) norm {
	if r.file.Has(r.prefix + name + ".gamma") { // as in the first BERT models
		return norm{r.floats(name+".gamma", width), r.floats(name+".beta", width)}
	}
	return norm{r.floats(name+".weight", width), r.floats(name+".bias", width)}
}

func (r *reader) table(table *kernel.Rows, name string, count, width int) {
	t, ok := r.tensor(name, count, width)
	if !ok {
		return
	}
	table.Reset(count, width)
	for first := 0; first < count; first += kernel.Block {
		n := min(kernel.Block, count-first)
		rows := r.next(t, n*width)
		for i := range n {
			r.kernels.Store(table, first+i, rows[i*width:])
		}
	}
}

func (r *reader) linear(l *kernel.Linear, name string, outputs, inputs int) {
	bias := r.floats(name+".bias", outputs)
	t, ok := r.tensor(name+".weight", outputs, inputs)
	for first := 0; ok && first < outputs; first += kernel.Block {
		r.kernels.Extend(l, r.next(t, kernel.Block*inputs), bias[first:])
	}
}
