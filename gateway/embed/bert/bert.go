// Package bert runs a BERT encoder on one text at a time, so no text is padded to another's
// length. Dense layers compute in eight bits, and the rest in float32.
package bert

import (
	"math"
	"slices"
	"sync"

	"irca/gateway/embed/kernel"
)

// An Encoder is safe for concurrent use.
type Encoder struct {
	config    Config
	kernels   *kernel.Set
	words     kernel.Rows
	positions []float32
	norm      norm
	layers    []layer
	scratch   sync.Pool
}

type layer struct {
	qkv, merge, up, down      kernel.Linear
	attentionNorm, outputNorm norm
}

type norm struct{ gain, bias []float32 }

// Pooling is how the tokens' vectors become the text's.
type Pooling int

// The kinds of pooling.
const (
	Mean  Pooling = iota
	First         // the vector of [CLS]
)

// scratch is the memory of one call. Its matrices have a row for each token, and up to three
// more that complete the last tile. No token attends to those, so they affect nothing.
type scratch struct {
	tokens, rows int
	state        []float32 // rows × hidden
	change       []float32 // rows × hidden
	attended     []float32 // rows × hidden
	wide         []float32 // rows × (query, key, value), or rows × intermediate
	keys, scores []float32 // of one head
	quantised    kernel.Rows
}

func resize(v *[]float32, n int) { *v = slices.Grow((*v)[:0], n)[:n] }

// Encode returns the vector of a text, in the right direction but of any length. There must be
// at least one id and at most one for each of the model's positions, all within its vocabulary.
func (e *Encoder) Encode(ids []int32, pooling Pooling) []float32 {
	k, hidden := e.kernels, e.config.Hidden
	s := e.scratch.Get().(*scratch)
	defer e.scratch.Put(s)
	s.tokens, s.rows = len(ids), kernel.RoundUp(len(ids), kernel.TileRows)
	resize(&s.state, s.rows*hidden)
	resize(&s.change, s.rows*hidden)
	resize(&s.attended, s.rows*hidden)
	resize(&s.wide, s.rows*max(3*hidden, e.config.Intermediate))

	for i, id := range ids {
		k.Load(s.state[i*hidden:], &e.words, int(id))
	}
	clear(s.state[s.tokens*hidden:])
	e.addNorm(s, e.positions, e.norm)
	for i := range e.layers {
		l := &e.layers[i]
		k.Apply(&l.qkv, s.wide, s.state, s.rows, &s.quantised)
		e.attend(s)
		k.Apply(&l.merge, s.change, s.attended, s.rows, &s.quantised)
		e.addNorm(s, s.change, l.attentionNorm)

		k.Apply(&l.up, s.wide, s.state, s.rows, &s.quantised)
		k.GELU(s.wide[:s.tokens*e.config.Intermediate])
		k.Apply(&l.down, s.change, s.wide, s.rows, &s.quantised)
		e.addNorm(s, s.change, l.outputNorm)
	}

	pooled := slices.Clone(s.state[:hidden])
	for i := 1; pooling == Mean && i < s.tokens; i++ {
		for j, v := range s.state[i*hidden:][:len(pooled)] {
			pooled[j] += v
		}
	}
	return pooled
}

func (e *Encoder) addNorm(s *scratch, change []float32, n norm) {
	hidden := e.config.Hidden
	for i := range s.tokens {
		e.kernels.AddNorm(s.state[i*hidden:][:hidden], change[i*hidden:], n.gain, n.bias, e.config.Epsilon)
	}
}

// attend computes s.attended from the queries, keys and values in s.wide.
func (e *Encoder) attend(s *scratch) {
	k, hidden := e.kernels, e.config.Hidden
	size, stride := hidden/e.config.Heads, 3*hidden
	width := kernel.RoundUp(s.tokens, kernel.FloatColumns)
	resize(&s.keys, size*width)
	resize(&s.scores, kernel.TileRows*width)
	keys, scores := kernel.Matrix{Data: s.keys, Stride: width}, kernel.Matrix{Data: s.scores, Stride: width}
	scale := float32(1 / math.Sqrt(float64(size)))

	for head := 0; head < hidden; head += size {
		for i := range s.tokens {
			for j, v := range s.wide[i*stride+hidden+head:][:size] {
				keys.Data[j*width+i] = v * scale
			}
		}
		values := kernel.Matrix{Data: s.wide[2*hidden+head:], Stride: stride}
		for i := 0; i < s.rows; i += kernel.TileRows {
			k.Multiply(scores, kernel.Matrix{Data: s.wide[i*stride+head:], Stride: stride}, keys, size, width)
			for row := range kernel.TileRows {
				k.Softmax(scores.Data[row*width:][:width], s.tokens)
			}
			k.Multiply(kernel.Matrix{Data: s.attended[i*hidden+head:], Stride: hidden}, scores, values, s.tokens, size)
		}
	}
}
