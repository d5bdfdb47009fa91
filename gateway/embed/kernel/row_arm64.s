#include "go_asm.h"
#include "textflag.h"
#include "neon.h"

#define ADDRESS(field)     MOVD $·constants+field(SB), R9
#define CONSTANT(field, v) ADDRESS(field); VLD1R (R9), [v.S4]

// A pass over the R1 floats at R0: R2 points at the next ones, and R3 counts down.
#define START             MOVD R0, R2; MOVD R1, R3
#define NEXT(count, loop) SUBS $count, R3; BGT loop

// Combines the lanes of v with a pairwise op, leaving the result in every lane.
#define REDUCE(op, v) op(v, v, v); op(v, v, v)

// The two butterflies that stay within a register.
#define WITHIN(v) \
	REV64(16, v); FMLA(16, v, 20); \
	EXT8(v, 16); FMLA(v, 16, 21)

#define BETWEEN(a, b) FSUB(16, a, b); FADD(a, a, b); MOVE(b, 16)
#define ONE_APART(v)   BETWEEN(v, v+1); BETWEEN(v+2, v+3)
#define TWO_APART(v)   BETWEEN(v, v+2); BETWEEN(v+1, v+3)
#define FOUR_APART(v)  BETWEEN(v, v+4)
#define EIGHT_APART(v) BETWEEN(v, v+8)
#define PEAK(v)        FABS(v, v); FMAX(22, 22, v)

TEXT ·rotateNEON(SB), NOSPLIT, $0-52
	MOVD dst_base+0(FP), R0
	MOVD src_base+24(FP), R2
	MOVD src_len+32(FP), R3
	ADDRESS(numbers_signs1)
	VLD1 (R9), [V20.S4]
	ADDRESS(numbers_signs2)
	VLD1 (R9), [V21.S4]
	CLEAR(22)

block:
	VLD1.P 64(R2), [V0.S4, V1.S4, V2.S4, V3.S4]
	VLD1.P 64(R2), [V4.S4, V5.S4, V6.S4, V7.S4]
	VLD1.P 64(R2), [V8.S4, V9.S4, V10.S4, V11.S4]
	VLD1.P 64(R2), [V12.S4, V13.S4, V14.S4, V15.S4]
	SIXTEEN(WITHIN)
	ONE_APART(0); ONE_APART(4); ONE_APART(8); ONE_APART(12)
	TWO_APART(0); TWO_APART(4); TWO_APART(8); TWO_APART(12)
	FOUR(FOUR_APART, 0); FOUR(FOUR_APART, 8)
	FOUR(EIGHT_APART, 0); FOUR(EIGHT_APART, 4)
	VST1.P [V0.S4, V1.S4, V2.S4, V3.S4], 64(R0)
	VST1.P [V4.S4, V5.S4, V6.S4, V7.S4], 64(R0)
	VST1.P [V8.S4, V9.S4, V10.S4, V11.S4], 64(R0)
	VST1.P [V12.S4, V13.S4, V14.S4, V15.S4], 64(R0)
	SIXTEEN(PEAK)
	NEXT(64, block)

	REDUCE(FMAXP, 22)
	FMOVS F22, peak+48(FP)
	RET

#define TO_INTEGERS(v) FMUL(v, v, 4); FCVTNS(v, v)

TEXT ·roundNEON(SB), NOSPLIT, $0-53
	MOVD  dst_base+0(FP), R0
	MOVD  src_base+24(FP), R2
	MOVD  src_len+32(FP), R3
	FMOVS scale+48(FP), F4
	VDUP  V4.S[0], V4.S4
	MOVBU flip+52(FP), R4
	VDUP  R4, V5.B16

step:
	VLD1.P 64(R2), [V0.S4, V1.S4, V2.S4, V3.S4]
	FOUR(TO_INTEGERS, 0)
	VUZP1  V1.H8, V0.H8, V0.H8
	VUZP1  V3.H8, V2.H8, V2.H8
	VUZP1  V2.B16, V0.B16, V0.B16
	VEOR   V5.B16, V0.B16, V0.B16
	VST1.P [V0.B16], 16(R0)
	NEXT(16, step)
	RET

#define EXP2_CONSTANTS \
	CONSTANT(numbers_one, V16); \
	CONSTANT(numbers_exp1, V17); \
	CONSTANT(numbers_exp2, V18); \
	CONSTANT(numbers_exp3, V19); \
	CONSTANT(numbers_exp4, V20); \
	CONSTANT(numbers_low, V21)

// Sets V0 to 2^V1. Overwrites V1, V2 and V7.
#define EXP2 \
	FMAX(1, 1, 21); \
	FCVTNS(2, 1); \
	SCVTF(0, 2); \
	FSUB(1, 1, 0); \
	MOVE(7, 19); FMLA(7, 20, 1); \
	MOVE(0, 18); FMLA(0, 7, 1); \
	MOVE(7, 17); FMLA(7, 0, 1); \
	MOVE(0, 16); FMLA(0, 7, 1); \
	VSHL $23, V2.S4, V2.S4; \
	VADD V2.S4, V0.S4, V0.S4

TEXT ·geluNEON(SB), NOSPLIT, $0-24
	MOVD x_base+0(FP), R2
	MOVD x_len+8(FP), R3
	EXP2_CONSTANTS
	CONSTANT(numbers_gelu1, V4)
	CONSTANT(numbers_gelu3, V5)
	CONSTANT(numbers_high, V6)

step:
	VLD1 (R2), [V3.S4]
	FMUL(0, 3, 3)
	MOVE(1, 4)
	FMLA(1, 0, 5)
	FMUL(1, 1, 3)
	FMIN(1, 1, 6)
	EXP2
	FADD(0, 0, 16)
	FDIV(0, 3, 0)
	VST1.P [V0.S4], 16(R2)
	NEXT(4, step)
	RET

TEXT ·softmaxNEON(SB), NOSPLIT, $0-24
	MOVD x_base+0(FP), R0
	MOVD x_len+8(FP), R1
	EXP2_CONSTANTS
	CONSTANT(numbers_log2e, V5)
	VLD1 (R0), [V3.S4]
	START

peak:
	VLD1.P 16(R2), [V0.S4]
	FMAX(3, 3, 0)
	NEXT(4, peak)
	REDUCE(FMAXP, 3)
	CLEAR(4)
	START

power:
	VLD1 (R2), [V1.S4]
	FSUB(1, 1, 3)
	FMUL(1, 1, 5)
	EXP2
	VST1.P [V0.S4], 16(R2)
	FADD(4, 4, 0)
	NEXT(4, power)
	REDUCE(FADDP, 4)
	FDIV(4, 16, 4)
	START

scale:
	VLD1 (R2), [V0.S4]
	FMUL(0, 0, 4)
	VST1.P [V0.S4], 16(R2)
	NEXT(4, scale)
	RET

TEXT ·addNormNEON(SB), NOSPLIT, $0-100
	MOVD   x_base+0(FP), R0
	MOVD   x_len+8(FP), R1
	MOVD   y_base+24(FP), R4
	MOVD   gain_base+48(FP), R5
	MOVD   bias_base+72(FP), R6
	FMOVS  epsilon+96(FP), F5
	VDUP   V5.S[0], V5.S4
	SCVTFS R1, F4
	VDUP   V4.S[0], V4.S4
	CONSTANT(numbers_one, V6)
	CLEAR(2)
	CLEAR(3)
	START

sum:
	VLD1   (R2), [V0.S4]
	VLD1.P 16(R4), [V1.S4]
	FADD(0, 0, 1)
	VST1.P [V0.S4], 16(R2)
	FADD(2, 2, 0)
	NEXT(4, sum)
	REDUCE(FADDP, 2)
	FDIV(2, 2, 4) // the mean
	START

squares:
	VLD1.P 16(R2), [V0.S4]
	FSUB(0, 0, 2)
	FMLA(3, 0, 0)
	NEXT(4, squares)
	REDUCE(FADDP, 3)
	FDIV(3, 3, 4)
	FADD(3, 3, 5)
	FSQRT(3, 3)
	FDIV(3, 6, 3) // one over the deviation
	START

scale:
	VLD1   (R2), [V0.S4]
	VLD1.P 16(R5), [V7.S4]
	VLD1.P 16(R6), [V1.S4]
	FSUB(0, 0, 2)
	FMUL(0, 0, 3)
	FMLA(1, 0, 7)
	VST1.P [V1.S4], 16(R2)
	NEXT(4, scale)
	RET
