//go:build amd64 || arm64

package kernel

import "math"

// numbers is what the assembly computes with.
type numbers struct {
	// 2^t is 2^n × 2^f for the integer n nearest to t, and 2^f is a Taylor series. t is kept within
	// low and high, so that nothing computed from the result is subnormal, which is slow.
	one, exp1, exp2, exp3, exp4, low, high float32
	log2e                                  float32
	// GELU(x) is near x / (1 + 2^(gelu1 x + gelu3 x³)): the tanh form of Hendrycks and Gimpel.
	gelu1, gelu3 float32
	// The signs of a butterfly between lanes 1, 2 and 4 apart.
	signs1, signs2, signs4 [8]float32
}

const (
	ln2       = math.Ln2
	geluSlope = -2 * math.Sqrt2 / math.SqrtPi * math.Log2E
)

var _ = constants // only the assembly reads it

var constants = numbers{
	one: 1, exp1: ln2, exp2: ln2 * ln2 / 2, exp3: ln2 * ln2 * ln2 / 6, exp4: ln2 * ln2 * ln2 * ln2 / 24,
	low: -60, high: 60, log2e: math.Log2E,
	gelu1: geluSlope, gelu3: geluSlope * 0.044715,
	signs1: [8]float32{1, -1, 1, -1, 1, -1, 1, -1},
	signs2: [8]float32{1, 1, -1, -1, 1, 1, -1, -1},
	signs4: [8]float32{1, 1, 1, 1, -1, -1, -1, -1},
}
