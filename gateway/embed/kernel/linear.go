package kernel

import (
	"slices"
	"unsafe"
)

// Rows is a matrix in eight bits, with a scale for each row.
//
// A few of BERT's activations are far larger than the rest, and would leave those only a
// few of the 255 levels. So each Block of a row is first multiplied by a Hadamard matrix, which
// spreads an outlier over the block. The matrix is orthogonal: the dot product of two rows
// that were both rotated is that of the originals, times Block.
type Rows struct {
	width   int
	values  []int8
	scales  []float32
	rotated []float32 // scratch
}

// Reset makes room for count rows, reusing memory.
func (r *Rows) Reset(count, width int) {
	r.width = width
	r.values = slices.Grow(r.values[:0], count*width)[:count*width]
	r.scales = slices.Grow(r.scales[:0], count)[:count]
	r.rotated = slices.Grow(r.rotated[:0], width)[:width]
}

func (r *Rows) row(i int) []int8 { return r.values[i*r.width:][:r.width] }

// Store sets row i of r.
func (s *Set) Store(r *Rows, i int, row []float32) { s.store(r, i, row, 0) }

func (s *Set) store(r *Rows, i int, row []float32, flip byte) {
	const tiny = 1e-30 // keeps a row of zeros from dividing by zero
	r.scales[i] = max(s.rotate(r.rotated, blocks(row[:r.width])), tiny) / 127
	s.round(r.row(i), r.rotated, 1/r.scales[i], flip)
}

// Load sets dst to row i of r.
func (s *Set) Load(dst []float32, r *Rows, i int) {
	dst = blocks(dst[:r.width])
	scale := r.scales[i] / Block
	for j, v := range r.row(i) {
		dst[j] = float32(v) * scale
	}
	s.rotate(dst, dst) // which is its own inverse
}

const (
	stripColumns = 16
	group        = 4 // bytes that one lane of a dot-product instruction multiplies and sums
)

// A Linear is a dense layer with eight-bit weights.
type Linear struct {
	inputs int
	panels []panel
}

// A panel computes Block outputs. Its weights are in the order in which a tile
// reads them: [Block/stripColumns][inputs/group][stripColumns][group].
type panel struct {
	weights []int8
	columns
}

// columns turns a panel's sums into its outputs. The assembly knows this layout.
type columns struct {
	scale, bias [Block]float32
	unflip      [Block]int32 // cancels the 128 that was added to each activation, if it was
}

// Extend adds Block outputs to l: weights has a row for each, and bias a number.
func (s *Set) Extend(l *Linear, weights, bias []float32) {
	l.inputs = len(weights) / Block
	p := panel{weights: make([]int8, len(weights))}
	copy(p.bias[:], bias[:Block])
	var r Rows
	r.Reset(1, l.inputs)
	for j := range Block {
		s.Store(&r, 0, weights[j*l.inputs:])
		p.scale[j] = r.scales[0] / Block
		strip := groups(p.weights[j/stripColumns*stripColumns*l.inputs:])
		var sum int32
		from := groups(r.values)
		for k := range from {
			g := &from[k]
			strip[k*stripColumns+j%stripColumns] = *g
			sum += int32(g[0]) + int32(g[1]) + int32(g[2]) + int32(g[3])
		}
		p.unflip[j] = -128 * sum
	}
	l.panels = append(l.panels, p)
}

func groups(v []int8) [][group]int8 {
	return unsafe.Slice((*[group]int8)(v), len(v)/group)
}

// Apply sets each of the first count rows of out to l applied to that row of in.
// The count is a multiple of TileRows.
func (s *Set) Apply(l *Linear, out, in []float32, count int, scratch *Rows) {
	scratch.Reset(count, l.inputs)
	for i := range count {
		s.store(scratch, i, in[i*l.inputs:], s.flip)
	}
	result := Matrix{out, len(l.panels) * Block}
	for j := range l.panels {
		p := &l.panels[j]
		for i := 0; i < count; i += TileRows {
			s.tile(result.part(i, j*Block, TileRows, Block), result.Stride,
				scratch.values[i*l.inputs:][:TileRows*l.inputs], (*[TileRows]float32)(scratch.scales[i:]), p.weights, &p.columns)
		}
	}
}
