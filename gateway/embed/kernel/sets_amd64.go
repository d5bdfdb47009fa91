package kernel

import "golang.org/x/sys/cpu"

func accelerated() []*Set {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA {
		return nil
	}
	avx2 := Set{
		Name: "avx2", tile: tileAVX2, floatTile: floatTileAVX2,
		rotate: rotateAVX2, round: roundAVX2, gelu: geluAVX2, softmax: softmaxAVX2, addNorm: addNormAVX2,
	}
	if !cpu.X86.HasAVX512F || !cpu.X86.HasAVX512VNNI {
		return []*Set{&avx2}
	}
	vnni := avx2
	vnni.Name, vnni.flip, vnni.tile, vnni.floatTile = "avx512vnni", 0x80, tileAVX512, floatTileAVX512
	return []*Set{&vnni, &avx2}
}

func tileAVX512(out []float32, stride int, a []int8, scales *[TileRows]float32, w []int8, c *columns)
func floatTileAVX512(out []float32, outStride int, a []float32, aStride int, b []float32, bStride, depth int)

func tileAVX2(out []float32, stride int, a []int8, scales *[TileRows]float32, w []int8, c *columns)
func floatTileAVX2(out []float32, outStride int, a []float32, aStride int, b []float32, bStride, depth int)

func rotateAVX2(dst, src []float32) (peak float32)
func roundAVX2(dst []int8, src []float32, scale float32, flip byte)
func geluAVX2(x []float32)
func softmaxAVX2(x []float32)
func addNormAVX2(x, y, gain, bias []float32, epsilon float32)
