package kernel

import (
	"math"
	"slices"
)

var plain = Set{
	Name: "go", tile: tile, floatTile: floatTile,
	rotate: rotate, round: round, gelu: gelu, softmax: softmax, addNorm: addNorm,
}

// tile sets TileRows × Block of out to the rows in a times the panel w.
func tile(out []float32, stride int, a []int8, scales *[TileRows]float32, w []int8, c *columns) {
	depth := len(a) / TileRows
	for i, scale := range scales {
		for first := 0; first < Block; first += stripColumns {
			var sums [stripColumns]int32
			strip := groups(w[first*depth:])
			for k, g := range groups(a[i*depth:][:depth]) {
				a0, a1, a2, a3 := int32(g[0]), int32(g[1]), int32(g[2]), int32(g[3])
				line := (*[stripColumns][group]int8)(strip[k*stripColumns:])
				for j := range line {
					sums[j] += a0*int32(line[j][0]) + a1*int32(line[j][1]) + a2*int32(line[j][2]) + a3*int32(line[j][3])
				}
			}
			for j, sum := range sums {
				out[i*stride+first+j] = float32(sum)*scale*c.scale[first+j] + c.bias[first+j]
			}
		}
	}
}

// floatTile sets TileRows × FloatColumns of out to a times b.
func floatTile(out []float32, outStride int, a []float32, aStride int, b []float32, bStride, depth int) {
	for i := range TileRows {
		var sums [FloatColumns]float32
		for k, x := range a[i*aStride:][:depth] {
			for j, y := range (*[FloatColumns]float32)(b[k*bStride:]) {
				sums[j] += x * y
			}
		}
		copy(out[i*outStride:], sums[:])
	}
}

// rotate sets each Block of dst to the Walsh-Hadamard transform of that of src,
// and returns the largest magnitude in dst.
func rotate(dst, src []float32) (peak float32) {
	copy(dst, src)
	for block := range slices.Chunk(dst, Block) {
		x := (*[Block]float32)(block)
		for span := 1; span < Block; span *= 2 {
			for i := 0; i < Block; i = (i + span + 1) &^ span {
				x[i], x[i+span] = x[i]+x[i+span], x[i]-x[i+span]
			}
		}
		for _, v := range x {
			peak = max(peak, v, -v)
		}
	}
	return peak
}

func round(dst []int8, src []float32, scale float32, flip byte) {
	for i, v := range src {
		dst[i] = int8(math.RoundToEven(float64(v*scale))) ^ int8(flip)
	}
}

func gelu(x []float32) {
	for i, v := range x {
		x[i] = v / 2 * float32(1+math.Erf(float64(v)/math.Sqrt2))
	}
}

func softmax(x []float32) {
	peak := slices.Max(x)
	var sum float32
	for i, v := range x {
		x[i] = float32(math.Exp(float64(v - peak)))
		sum += x[i]
	}
	for i := range x {
		x[i] /= sum
	}
}

func addNorm(x, y, gain, bias []float32, epsilon float32) {
	var sum, squares float32
	for i := range x {
		x[i] += y[i]
		sum += x[i]
	}
	mean := sum / float32(len(x))
	for _, v := range x {
		squares += (v - mean) * (v - mean)
	}
	scale := float32(1 / math.Sqrt(float64(squares/float32(len(x))+epsilon)))
	for i, v := range x {
		x[i] = (v-mean)*scale*gain[i] + bias[i]
	}
}
