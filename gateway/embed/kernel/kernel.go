// Package kernel is the arithmetic of a transformer, in vector instructions where the
// processor has them and in plain Go elsewhere. Matrices are stored row after row.
package kernel

import "math"

const (
	// TileRows is how many rows a product computes at once. Its operand and its result
	// need room for a multiple of that.
	TileRows = 4
	// Block divides both dimensions of a Linear, and the length of what GELU and AddNorm take.
	Block = 64
	// FloatColumns divides the number of columns that Multiply computes.
	FloatColumns = 32

	lanes = 8 // divides the length of what softmax takes
)

// A Set is one implementation of the kernels. plain.go defines what each of them computes.
// Those in assembly check no bounds: the exported functions do.
type Set struct {
	Name string

	flip      byte // 0x80 if tile takes its activations unsigned, as value + 128
	tile      func(out []float32, stride int, a []int8, scales *[TileRows]float32, w []int8, c *columns)
	floatTile func(out []float32, outStride int, a []float32, aStride int, b []float32, bStride, depth int)
	rotate    func(dst, src []float32) (peak float32)
	round     func(dst []int8, src []float32, scale float32, flip byte)
	gelu      func(x []float32)
	softmax   func(x []float32)
	addNorm   func(x, y, gain, bias []float32, epsilon float32)
}

// Supported returns the sets that this processor can run, the fastest first and plain Go last.
func Supported() []*Set { return append(accelerated(), &plain) }

// RoundUp returns the least multiple of step that is not below n.
func RoundUp(n, step int) int { return (n + step - 1) / step * step }

// A Matrix is a view of Data in which rows start Stride apart.
type Matrix struct {
	Data   []float32
	Stride int
}

func (m Matrix) part(row, column, rows, columns int) []float32 {
	return m.Data[row*m.Stride+column:][:(rows-1)*m.Stride+columns]
}

// Multiply sets out, of TileRows × width, to a, of TileRows × depth, times b, of depth × width.
func (s *Set) Multiply(out, a, b Matrix, depth, width int) {
	for j := 0; j < width; j += FloatColumns {
		s.floatTile(out.part(0, j, TileRows, FloatColumns), out.Stride,
			a.part(0, 0, TileRows, depth), a.Stride, b.part(0, j, depth, FloatColumns), b.Stride, depth)
	}
}

// GELU applies the Gaussian error linear unit, to within 0.001.
func (s *Set) GELU(x []float32) { s.gelu(blocks(x)) }

// Softmax turns the first n of x into probabilities. It may overwrite the rest
// of x, whose length must be a multiple of FloatColumns.
func (s *Set) Softmax(x []float32, n int) {
	_ = x[n-1]
	x = x[:RoundUp(n, lanes)]
	for i := n; i < len(x); i++ {
		x[i] = -math.MaxFloat32
	}
	s.softmax(x)
}

// AddNorm sets x to the layer normalisation of x + y.
func (s *Set) AddNorm(x, y, gain, bias []float32, epsilon float32) {
	s.addNorm(blocks(x), y[:len(x)], gain[:len(x)], bias[:len(x)], epsilon)
}

func blocks(x []float32) []float32 {
	if len(x) == 0 || len(x)%Block != 0 {
		panic("kernel: length is not a positive multiple of Block")
	}
	return x
}
