package embed

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type object = map[string]any

const (
	hidden, heads, intermediate, layers, positions = 128, 2, 192, 2, 40

	vocabulary = "[UNK] [CLS] [SEP] query passage : book an appointment with the doctor for a patient tomorrow"
)

// A tinyModel has random weights, and computes its vectors by the definition of BERT.
type tinyModel struct {
	json    map[string]any
	weights map[string][]float64
	shapes  map[string][]int
}

func newTinyModel() *tinyModel {
	vocab := object{}
	for id, token := range strings.Fields(vocabulary) {
		vocab[token] = id
	}
	m := &tinyModel{weights: map[string][]float64{}, shapes: map[string][]int{}, json: object{
		"config.json": object{
			"model_type": "bert", "hidden_act": "gelu", "vocab_size": len(vocab), "max_position_embeddings": positions,
			"type_vocab_size": 2, "num_hidden_layers": layers, "num_attention_heads": heads,
			"hidden_size": hidden, "intermediate_size": intermediate, "layer_norm_eps": 1e-12,
		},
		"tokenizer.json": object{
			"normalizer": object{"type": "BertNormalizer"}, "pre_tokenizer": object{"type": "BertPreTokenizer"},
			"model": object{"type": "WordPiece", "unk_token": "[UNK]", "max_input_chars_per_word": 100, "vocab": vocab},
		},
	}}
	r := rand.New(rand.NewPCG(1, 2))
	add := func(name string, mean, deviation float64, shape ...int) {
		m.shapes[name] = shape
		for range shape[0] * append(shape, 1)[1] {
			m.weights[name] = append(m.weights[name], mean+deviation*r.NormFloat64())
		}
	}
	norm := func(name string) {
		add(name+"LayerNorm.weight", 1, 0.3, hidden)
		add(name+"LayerNorm.bias", 0, 0.2, hidden)
	}
	linear := func(name string, outputs, inputs int) {
		add(name+".weight", 0, 1/math.Sqrt(float64(inputs)), outputs, inputs)
		add(name+".bias", 0, 0.2, outputs)
	}
	add("embeddings.word_embeddings.weight", 0, 1, len(vocab), hidden)
	add("embeddings.position_embeddings.weight", 0, 1, positions, hidden)
	add("embeddings.token_type_embeddings.weight", 0, 0.3, 2, hidden)
	norm("embeddings.")
	for i := range layers {
		name := fmt.Sprintf("encoder.layer.%d.", i)
		for _, part := range []string{"self.query", "self.key", "self.value", "output.dense"} {
			linear(name+"attention."+part, hidden, hidden)
		}
		norm(name + "attention.output.")
		linear(name+"intermediate.dense", intermediate, hidden)
		linear(name+"output.dense", hidden, intermediate)
		norm(name + "output.")
	}
	return m
}

func (m *tinyModel) pool(settings object) {
	m.json["modules.json"] = []object{{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}}
	m.json["1_Pooling/config.json"] = settings
}

// save writes the model to a new folder with the given name.
func (m *tinyModel) save(t *testing.T, name string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), name)
	write := func(name string, content []byte) {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	for name, v := range m.json {
		content, err := json.Marshal(v)
		must(t, err)
		write(name, content)
	}
	entries, data := object{}, []byte{}
	for name, values := range m.weights {
		entries[name] = object{"dtype": "F32", "shape": m.shapes[name], "data_offsets": []int{len(data), len(data) + 4*len(values)}}
		for _, v := range values {
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(v)))
		}
	}
	header, err := json.Marshal(entries)
	must(t, err)
	write("model.safetensors", slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header, data))
	return dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func dot[A, B float32 | float64](a []A, b []B) (sum float64) {
	for i := range a {
		sum += float64(a[i]) * float64(b[i])
	}
	return sum
}

// plus adds scale × y to x.
func plus(x []float64, scale float64, y []float64) []float64 {
	for i := range x {
		x[i] += scale * y[i]
	}
	return x
}

func (m *tinyModel) linear(name string, x []float64) []float64 {
	y := slices.Clone(m.weights[name+".bias"])
	for j := range y {
		y[j] += dot(x, m.weights[name+".weight"][j*len(x):])
	}
	return y
}

func (m *tinyModel) norm(name string, x []float64) []float64 {
	ones := slices.Repeat([]float64{1}, hidden)
	plus(x, -dot(x, ones)/hidden, ones)
	deviation := math.Sqrt(dot(x, x) / hidden)
	for i := range x {
		x[i] = x[i]/deviation*m.weights[name+"LayerNorm.weight"][i] + m.weights[name+"LayerNorm.bias"][i]
	}
	return x
}

// states returns the vector of each token of a text whose words are all in the vocabulary.
func (m *tinyModel) states(text string) (xs [][]float64) {
	for i, word := range strings.Fields("[CLS] " + text + " [SEP]") {
		id := slices.Index(strings.Fields(vocabulary), word)
		x := slices.Clone(m.weights["embeddings.word_embeddings.weight"][id*hidden:][:hidden])
		plus(x, 1, m.weights["embeddings.position_embeddings.weight"][i*hidden:])
		xs = append(xs, m.norm("embeddings.", plus(x, 1, m.weights["embeddings.token_type_embeddings.weight"])))
	}
	for layer := range layers {
		name := fmt.Sprintf("encoder.layer.%d.", layer)
		var keys, values [][]float64
		for _, x := range xs {
			keys, values = append(keys, m.linear(name+"attention.self.key", x)), append(values, m.linear(name+"attention.self.value", x))
		}
		for _, x := range xs {
			const size = hidden / heads
			query, attended := m.linear(name+"attention.self.query", x), make([]float64, hidden)
			for head := 0; head < hidden; head += size {
				sum, total := make([]float64, size), 0.0
				for j := range xs {
					weight := math.Exp(dot(query[head:][:size], keys[j][head:]) / math.Sqrt(size))
					plus(sum, weight, values[j][head:])
					total += weight
				}
				plus(attended[head:][:size], 1/total, sum)
			}
			m.norm(name+"attention.output.", plus(x, 1, m.linear(name+"attention.output.dense", attended)))
			wide := m.linear(name+"intermediate.dense", x)
			for i, v := range wide {
				wide[i] = v / 2 * (1 + math.Erf(v/math.Sqrt2))
			}
			m.norm(name+"output.", plus(x, 1, m.linear(name+"output.dense", wide)))
		}
	}
	return xs
}

// isMean demands that got is the mean of states, at unit length.
func isMean(t *testing.T, got []float32, states [][]float64) {
	t.Helper()
	want := make([]float64, hidden)
	for _, x := range states {
		plus(want, 1, x)
	}
	if cosine := dot(want, got) / math.Sqrt(dot(want, want)); !(0.9995 < cosine && cosine < 1.00001) {
		t.Errorf("%d tokens: cosine %.5f", len(states), cosine)
	}
}
