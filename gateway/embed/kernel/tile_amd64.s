#include "go_asm.h"
#include "textflag.h"

// Loads a tile's arguments: DI out, R8 its stride in bytes, SI a, CX the depth,
// R9 three times that, R10 scales, DX w and R11 c.
#define TILE_ARGUMENTS \
	MOVQ out_base+0(FP), DI; \
	MOVQ stride+24(FP), R8; \
	SHLQ $2, R8; \
	MOVQ a_base+32(FP), SI; \
	MOVQ a_len+40(FP), CX; \
	SHRQ $2, CX; \
	LEAQ (CX)(CX*2), R9; \
	MOVQ scales+56(FP), R10; \
	MOVQ w_base+64(FP), DX; \
	MOVQ c+88(FP), R11

// Loads a float tile's strides in bytes: R8 of out, R9 of a, R10 three times that, and R11 of b.
#define FLOAT_STRIDES \
	MOVQ outStride+24(FP), R8; \
	SHLQ $2, R8; \
	MOVQ aStride+56(FP), R9; \
	SHLQ $2, R9; \
	LEAQ (R9)(R9*2), R10; \
	MOVQ bStride+88(FP), R11; \
	SHLQ $2, R11

// Stores the sums in acc as the outputs that start at byte offset at.
#define OUTPUT(acc, at, rowScale, t) \
	VCVTDQ2PS   acc, acc; \
	VMULPS      rowScale, acc, acc; \
	VMOVUPS     (columns_bias+at)(R11), t; \
	VFMADD231PS (columns_scale+at)(R11), acc, t; \
	VMOVUPS     t, at(DI)

#define START512(a, b, c, d) \
	VMOVDQU32 (columns_unflip+0)(R11), a; \
	VMOVDQU32 (columns_unflip+64)(R11), b; \
	VMOVDQU32 (columns_unflip+128)(R11), c; \
	VMOVDQU32 (columns_unflip+192)(R11), d

#define DOT512(group, a, b, c, d) \
	VPBROADCASTD group, Z20; \
	VPDPBUSD     Z16, Z20, a; \
	VPDPBUSD     Z17, Z20, b; \
	VPDPBUSD     Z18, Z20, c; \
	VPDPBUSD     Z19, Z20, d

#define ROW512(row, a, b, c, d) \
	VBROADCASTSS (4*row)(R10), Z20; \
	OUTPUT(a, 0, Z20, Z21); \
	OUTPUT(b, 64, Z20, Z21); \
	OUTPUT(c, 128, Z20, Z21); \
	OUTPUT(d, 192, Z20, Z21); \
	ADDQ R8, DI

// All four strips at once, each in one register per row.
TEXT ·tileAVX512(SB), NOSPLIT, $0-96
	TILE_ARGUMENTS
	MOVQ CX, R12
	SHLQ $4, R12           // bytes in a strip
	LEAQ (R12)(R12*2), R13
	LEAQ (SI)(CX*1), BX    // end of the first row
	START512(Z0, Z1, Z2, Z3)
	START512(Z4, Z5, Z6, Z7)
	START512(Z8, Z9, Z10, Z11)
	START512(Z12, Z13, Z14, Z15)
	PCALIGN $64

group:
	VMOVDQU32 (DX), Z16
	VMOVDQU32 (DX)(R12*1), Z17
	VMOVDQU32 (DX)(R12*2), Z18
	VMOVDQU32 (DX)(R13*1), Z19
	DOT512((SI), Z0, Z1, Z2, Z3)
	DOT512((SI)(CX*1), Z4, Z5, Z6, Z7)
	DOT512((SI)(CX*2), Z8, Z9, Z10, Z11)
	DOT512((SI)(R9*1), Z12, Z13, Z14, Z15)
	ADDQ $64, DX
	ADDQ $4, SI
	CMPQ SI, BX
	JB   group

	ROW512(0, Z0, Z1, Z2, Z3)
	ROW512(1, Z4, Z5, Z6, Z7)
	ROW512(2, Z8, Z9, Z10, Z11)
	ROW512(3, Z12, Z13, Z14, Z15)
	VZEROUPPER
	RET

#define CLEAR8 \
	VPXOR Y0, Y0, Y0; VPXOR Y1, Y1, Y1; VPXOR Y2, Y2, Y2; VPXOR Y3, Y3, Y3; \
	VPXOR Y4, Y4, Y4; VPXOR Y5, Y5, Y5; VPXOR Y6, Y6, Y6; VPXOR Y7, Y7, Y7

// VPMADDUBSW wants one side unsigned, and saturates at 16 bits. With the weights' signs moved
// to the activations, a pair of products is at most 2 × 127 × 127, which fits.
#define MULTIPLY256(weights, magnitudes, acc) \
	VPSIGNB    weights, Y12, Y13; \
	VPMADDUBSW Y13, magnitudes, Y13; \
	VPMADDWD   Y14, Y13, Y13; \
	VPADDD     Y13, acc, acc

#define DOT256(group, a, b) \
	VPBROADCASTD group, Y12; \
	MULTIPLY256(Y8, Y10, a); \
	MULTIPLY256(Y9, Y11, b)

#define ROW256(row, a, b) \
	VBROADCASTSS (4*row)(R10), Y12; \
	OUTPUT(a, 0, Y12, Y13); \
	OUTPUT(b, 32, Y12, Y13); \
	ADDQ R8, DI

// One strip at a time, in two registers per row.
TEXT ·tileAVX2(SB), NOSPLIT, $0-96
	TILE_ARGUMENTS
	VPCMPEQW Y14, Y14, Y14
	VPSRLW   $15, Y14, Y14  // ones
	LEAQ     (SI)(CX*1), BX // end of the first row
	MOVQ     DI, R12
	MOVQ     $4, R13

strip:
	CLEAR8

group:
	VMOVDQU (DX), Y8
	VMOVDQU 32(DX), Y9
	VPABSB  Y8, Y10
	VPABSB  Y9, Y11
	DOT256((SI), Y0, Y1)
	DOT256((SI)(CX*1), Y2, Y3)
	DOT256((SI)(CX*2), Y4, Y5)
	DOT256((SI)(R9*1), Y6, Y7)
	ADDQ $64, DX
	ADDQ $4, SI
	CMPQ SI, BX
	JB   group

	ROW256(0, Y0, Y1)
	ROW256(1, Y2, Y3)
	ROW256(2, Y4, Y5)
	ROW256(3, Y6, Y7)
	SUBQ CX, SI
	ADDQ $64, R11
	ADDQ $64, R12
	MOVQ R12, DI
	DECQ R13
	JNZ  strip
	VZEROUPPER
	RET

#define FLOAT_ROW(element, t, b0, b1, acc0, acc1) \
	VBROADCASTSS element, t; \
	VFMADD231PS  b0, t, acc0; \
	VFMADD231PS  b1, t, acc1

#define FLOAT_STORE(acc0, acc1, size) \
	VMOVUPS acc0, (DI); \
	VMOVUPS acc1, size(DI); \
	ADDQ    R8, DI

TEXT ·floatTileAVX512(SB), NOSPLIT, $0-104
	FLOAT_STRIDES
	MOVQ out_base+0(FP), DI
	MOVQ a_base+32(FP), SI
	MOVQ b_base+64(FP), DX
	MOVQ depth+96(FP), CX
	CLEAR8

step:
	VMOVUPS (DX), Z8
	VMOVUPS 64(DX), Z9
	FLOAT_ROW((SI), Z10, Z8, Z9, Z0, Z1)
	FLOAT_ROW((SI)(R9*1), Z10, Z8, Z9, Z2, Z3)
	FLOAT_ROW((SI)(R9*2), Z10, Z8, Z9, Z4, Z5)
	FLOAT_ROW((SI)(R10*1), Z10, Z8, Z9, Z6, Z7)
	ADDQ $4, SI
	ADDQ R11, DX
	DECQ CX
	JNZ  step

	FLOAT_STORE(Z0, Z1, 64)
	FLOAT_STORE(Z2, Z3, 64)
	FLOAT_STORE(Z4, Z5, 64)
	FLOAT_STORE(Z6, Z7, 64)
	VZEROUPPER
	RET

TEXT ·floatTileAVX2(SB), NOSPLIT, $0-104
	FLOAT_STRIDES
	XORQ BX, BX // byte offset of the half of the columns

half:
	MOVQ out_base+0(FP), DI
	ADDQ BX, DI
	MOVQ a_base+32(FP), SI
	MOVQ b_base+64(FP), DX
	ADDQ BX, DX
	MOVQ depth+96(FP), CX
	CLEAR8

step:
	VMOVUPS (DX), Y8
	VMOVUPS 32(DX), Y9
	FLOAT_ROW((SI), Y10, Y8, Y9, Y0, Y1)
	FLOAT_ROW((SI)(R9*1), Y10, Y8, Y9, Y2, Y3)
	FLOAT_ROW((SI)(R9*2), Y10, Y8, Y9, Y4, Y5)
	FLOAT_ROW((SI)(R10*1), Y10, Y8, Y9, Y6, Y7)
	ADDQ $4, SI
	ADDQ R11, DX
	DECQ CX
	JNZ  step

	FLOAT_STORE(Y0, Y1, 32)
	FLOAT_STORE(Y2, Y3, 32)
	FLOAT_STORE(Y4, Y5, 32)
	FLOAT_STORE(Y6, Y7, 32)
	XORQ $64, BX
	JNZ  half
	VZEROUPPER
	RET
