#include "go_asm.h"
#include "textflag.h"
#include "neon.h"

// Both tiles work on 16 columns at a time, with row i in V(4i) to V(4i+3),
// its elements in V(16+i), and the other matrix in V20 to V23.

#define DOT_ROW(i, lane) \
	SDOT(4*i, 20, 16+i, lane); SDOT(4*i+1, 21, 16+i, lane); \
	SDOT(4*i+2, 22, 16+i, lane); SDOT(4*i+3, 23, 16+i, lane)

#define DOT_GROUP(lane) \
	VLD1.P 64(R5), [V20.B16, V21.B16, V22.B16, V23.B16]; \
	DOT_ROW(0, lane); DOT_ROW(1, lane); DOT_ROW(2, lane); DOT_ROW(3, lane)

#define OUTPUT(i, j) \
	SCVTF(4*i+j, 4*i+j); \
	FMUL(4*i+j, 4*i+j, 16+i); \
	FMLA(24+j, 4*i+j, 20+j)

#define OUTPUT_ROW(i) \
	VLD1 (R12), [V24.S4, V25.S4, V26.S4, V27.S4]; \
	OUTPUT(i, 0); OUTPUT(i, 1); OUTPUT(i, 2); OUTPUT(i, 3); \
	VST1 [V24.S4, V25.S4, V26.S4, V27.S4], (R8); \
	ADD  R1<<2, R8

TEXT ·tileNEON(SB), NOSPLIT, $0-96
	MOVD out_base+0(FP), R0
	MOVD stride+24(FP), R1
	MOVD a_base+32(FP), R2
	MOVD a_len+40(FP), R3
	LSR  $2, R3 // the depth
	MOVD scales+56(FP), R4
	MOVD w_base+64(FP), R5
	MOVD c+88(FP), R6
	ADD  $columns_bias, R6, R12
	ADD  $columns_scale, R6
	MOVD $4, R7

strip:
	SIXTEEN(CLEAR)
	MOVD R2, R8
	ADD  R3, R8, R9
	ADD  R3, R9, R10
	ADD  R3, R10, R11
	MOVD R3, R13

groups:
	VLD1.P 16(R8), [V16.B16]
	VLD1.P 16(R9), [V17.B16]
	VLD1.P 16(R10), [V18.B16]
	VLD1.P 16(R11), [V19.B16]
	FOUR(DOT_GROUP, 0)
	SUBS $16, R13
	BGT  groups

	VLD4R  (R4), [V16.S4, V17.S4, V18.S4, V19.S4]
	VLD1.P 64(R6), [V20.S4, V21.S4, V22.S4, V23.S4]
	MOVD   R0, R8
	OUTPUT_ROW(0); OUTPUT_ROW(1); OUTPUT_ROW(2); OUTPUT_ROW(3)
	ADD  $64, R0
	ADD  $64, R12
	SUBS $1, R7
	BGT  strip
	RET

#define FLOAT_ROW(i) FMLA(4*i, 20, 16+i); FMLA(4*i+1, 21, 16+i); FMLA(4*i+2, 22, 16+i); FMLA(4*i+3, 23, 16+i)

TEXT ·floatTileNEON(SB), NOSPLIT, $0-104
	MOVD out_base+0(FP), R0
	MOVD outStride+24(FP), R1
	LSL  $2, R1
	MOVD aStride+56(FP), R3
	MOVD b_base+64(FP), R4
	MOVD bStride+88(FP), R5
	LSL  $2, R5
	MOVD $2, R7

half:
	SIXTEEN(CLEAR)
	MOVD a_base+32(FP), R8
	ADD  R3<<2, R8, R9
	ADD  R3<<2, R9, R10
	ADD  R3<<2, R10, R11
	MOVD R4, R12
	MOVD depth+96(FP), R13

step:
	VLD1R.P 4(R8), [V16.S4]
	VLD1R.P 4(R9), [V17.S4]
	VLD1R.P 4(R10), [V18.S4]
	VLD1R.P 4(R11), [V19.S4]
	VLD1.P  (R12)(R5), [V20.S4, V21.S4, V22.S4, V23.S4]
	FLOAT_ROW(0); FLOAT_ROW(1); FLOAT_ROW(2); FLOAT_ROW(3)
	SUBS $1, R13
	BGT  step

	MOVD   R0, R8
	VST1.P [V0.S4, V1.S4, V2.S4, V3.S4], (R8)(R1)
	VST1.P [V4.S4, V5.S4, V6.S4, V7.S4], (R8)(R1)
	VST1.P [V8.S4, V9.S4, V10.S4, V11.S4], (R8)(R1)
	VST1   [V12.S4, V13.S4, V14.S4, V15.S4], (R8)
	ADD    $64, R0
	ADD    $64, R4
	SUBS   $1, R7
	BGT    half
	RET
