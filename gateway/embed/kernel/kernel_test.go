package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// eachSet runs test with the same random numbers for every set that the processor supports.
func eachSet(t *testing.T, test func(*testing.T, *Set, func(n int, deviation float64) []float32)) {
	for _, s := range Supported() {
		t.Run(s.Name, func(t *testing.T) {
			r := rand.New(rand.NewPCG(1, 2))
			test(t, s, func(n int, deviation float64) []float32 {
				v := make([]float32, n)
				for i := range v {
					v[i] = float32(r.NormFloat64() * deviation)
				}
				return v
			})
		})
	}
}

func near(t *testing.T, got, want []float32, tolerance float64) {
	t.Helper()
	for i := range want {
		if d := math.Abs(float64(got[i] - want[i])); !(d <= tolerance) {
			t.Fatalf("element %d of %d is %g, want %g", i, len(want), got[i], want[i])
		}
	}
}

func TestQuantisingEqualsPlainGo(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, random func(int, float64) []float32) {
		for width := Block; width <= 40*Block; width += Block {
			for _, flip := range []byte{0, 0x80} {
				row := random(width, 3)
				var got, want Rows
				got.Reset(2, width)
				want.Reset(2, width)
				s.store(&got, 0, row, flip)
				plain.store(&want, 0, row, flip)
				if !slices.Equal(got.values, want.values) || !slices.Equal(got.scales, want.scales) {
					t.Fatalf("width %d: got %v × %v, want %v × %v", width, got.values, got.scales, want.values, want.scales)
				}
			}
		}
	})
}

func TestAnOutlierDoesNotCostARowItsPrecision(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, random func(int, float64) []float32) {
		row, got := random(384, 1), make([]float32, 384)
		row[77] = 200 // without the rotation, errors would reach 200/254
		var r Rows
		r.Reset(2, len(row))
		s.Store(&r, 0, row)
		s.Load(got, &r, 0)
		near(t, got, row, 0.3)

		s.Store(&r, 1, make([]float32, 384))
		s.Load(got, &r, 1)
		near(t, got, make([]float32, 384), 0)
	})
}

func TestLinear(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, random func(int, float64) []float32) {
		for _, shape := range [][3]int{{4, 64, 64}, {12, 384, 128}, {8, 1536, 192}} {
			rows, inputs, outputs := shape[0], shape[1], shape[2]
			in, weights, bias := random(rows*inputs, 1), random(outputs*inputs, 1/math.Sqrt(float64(inputs))), random(outputs, 1)
			// These rotate to ±127 throughout, the most that a sum can have to hold.
			clear(in[:inputs])
			clear(weights[:2*inputs])
			for k := 0; k < inputs; k += Block {
				in[k], weights[k], weights[inputs+k] = 1, 1, -1
			}
			apply := func(s *Set) []float32 {
				var l Linear
				for j := 0; j < outputs; j += Block {
					s.Extend(&l, weights[j*inputs:][:Block*inputs], bias[j:])
				}
				out := make([]float32, rows*outputs+Block) // the end must stay zero
				s.Apply(&l, out, in, rows, new(Rows))
				return out
			}
			exact := make([]float32, rows*outputs)
			for n := range exact {
				i, j := n/outputs, n%outputs
				exact[n] = bias[j]
				for k := range inputs {
					exact[n] += in[i*inputs+k] * weights[j*inputs+k]
				}
			}
			near(t, apply(s), apply(&plain), 1e-5)
			near(t, apply(s), exact, 0.1)
		}
	})
}

func TestMultiplyEqualsPlainGo(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, random func(int, float64) []float32) {
		for depth := 1; depth < 70; depth++ {
			width := FloatColumns * (1 + depth%3)
			a, b := Matrix{random(TileRows*75, 1), 75}, Matrix{random(depth*101, 1), 101}
			got := random(TileRows*99, 1)
			want := slices.Clone(got)
			s.Multiply(Matrix{got, 99}, a, b, depth, width)
			plain.Multiply(Matrix{want, 99}, a, b, depth, width)
			near(t, got, want, 1e-4)
		}
	})
}

func TestGELUEqualsPlainGo(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, random func(int, float64) []float32) {
		for _, deviation := range []float64{0, 0.01, 1, 4, 1000} {
			got := random(17*Block, deviation)
			want := slices.Clone(got)
			s.GELU(got[:16*Block])
			plain.GELU(want[:16*Block])
			near(t, got, want, 0.001)
		}
	})
}

func TestSoftmaxEqualsPlainGo(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, random func(int, float64) []float32) {
		for n := 1; n <= 96; n++ {
			for _, deviation := range []float64{0, 1, 10, 1000} {
				got := random(96, deviation)
				want := slices.Clone(got[:n])
				s.Softmax(got, n)
				softmax(want)
				near(t, got, want, 1e-4)
			}
		}
	})
}

func TestAddNormEqualsPlainGo(t *testing.T) {
	eachSet(t, func(t *testing.T, s *Set, random func(int, float64) []float32) {
		for n := Block; n <= 16*Block; n += Block {
			for _, deviation := range []float64{0, 0.001, 1, 100} {
				got, y, gain, bias := random(n+Block, deviation), random(n, deviation), random(n, 1), random(n, 1)
				want := slices.Clone(got)
				s.AddNorm(got[:n], y, gain, bias, 1e-5)
				plain.AddNorm(want[:n], y, gain, bias, 1e-5)
				near(t, got, want, 1e-4)
			}
		}
	})
}
