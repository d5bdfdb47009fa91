package kernel

import "golang.org/x/sys/cpu"

func accelerated() []*Set {
	neon := Set{
		Name: "neon", tile: tile, floatTile: floatTileNEON,
		rotate: rotateNEON, round: roundNEON, gelu: geluNEON, softmax: softmaxNEON, addNorm: addNormNEON,
	}
	if !cpu.ARM64.HasASIMDDP {
		return []*Set{&neon}
	}
	dot := neon
	dot.Name, dot.tile = "neondot", tileNEON
	return []*Set{&dot, &neon}
}

func tileNEON(out []float32, stride int, a []int8, scales *[TileRows]float32, w []int8, c *columns)
func floatTileNEON(out []float32, outStride int, a []float32, aStride int, b []float32, bStride, depth int)

func rotateNEON(dst, src []float32) (peak float32)
func roundNEON(dst []int8, src []float32, scale float32, flip byte)
func geluNEON(x []float32)
func softmaxNEON(x []float32)
func addNormNEON(x, y, gain, bias []float32, epsilon float32)
