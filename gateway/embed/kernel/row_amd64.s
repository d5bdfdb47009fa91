#include "go_asm.h"
#include "textflag.h"

#define CONSTANT(field) ·constants+field(SB)

// Ends a loop in which AX counts floats up to CX.
#define NEXT(count, label) \
	ADDQ $count, AX; \
	CMPQ AX, CX; \
	JB   label

// Combines the lanes of v with op, leaving the result in every lane.
#define REDUCE(op, v, t) \
	VPERM2F128 $1, v, v, t; op t, v, v; \
	VPERMILPS  $0x4E, v, t; op t, v, v; \
	VPERMILPS  $0xB1, v, t; op t, v, v

// Loads eight floats into v and does the three butterflies that stay within it.
#define WITHIN(at, v) \
	VMOVUPS     at(SI)(AX*4), v; \
	VPERMILPS   $0xB1, v, Y8; \
	VFMADD132PS Y10, Y8, v; \
	VPERMILPS   $0x4E, v, Y8; \
	VFMADD132PS Y11, Y8, v; \
	VPERM2F128  $1, v, v, Y8; \
	VFMADD132PS Y12, Y8, v

#define BETWEEN(a, b) \
	VSUBPS  b, a, Y8; \
	VADDPS  b, a, a; \
	VMOVAPS Y8, b

#define STORE_PEAK(at, a, b) \
	VMOVUPS a, at(DI)(AX*4); \
	VMOVUPS b, (at+128)(DI)(AX*4); \
	VANDPS  Y13, a, a; \
	VANDPS  Y13, b, b; \
	VMAXPS  a, b, b; \
	VMAXPS  b, Y14, Y14

TEXT ·rotateAVX2(SB), NOSPLIT, $0-52
	MOVQ     dst_base+0(FP), DI
	MOVQ     src_base+24(FP), SI
	MOVQ     src_len+32(FP), CX
	VMOVUPS  CONSTANT(numbers_signs1), Y10
	VMOVUPS  CONSTANT(numbers_signs2), Y11
	VMOVUPS  CONSTANT(numbers_signs4), Y12
	VPCMPEQD Y13, Y13, Y13
	VPSRLD   $1, Y13, Y13 // all but the sign
	VXORPS   Y14, Y14, Y14
	XORQ     AX, AX

block:
	WITHIN(0, Y0); WITHIN(32, Y1); WITHIN(64, Y2); WITHIN(96, Y3)
	WITHIN(128, Y4); WITHIN(160, Y5); WITHIN(192, Y6); WITHIN(224, Y7)
	BETWEEN(Y0, Y1); BETWEEN(Y2, Y3); BETWEEN(Y4, Y5); BETWEEN(Y6, Y7)
	BETWEEN(Y0, Y2); BETWEEN(Y1, Y3); BETWEEN(Y4, Y6); BETWEEN(Y5, Y7)
	BETWEEN(Y0, Y4); BETWEEN(Y1, Y5); BETWEEN(Y2, Y6); BETWEEN(Y3, Y7)
	STORE_PEAK(0, Y0, Y4); STORE_PEAK(32, Y1, Y5); STORE_PEAK(64, Y2, Y6); STORE_PEAK(96, Y3, Y7)
	NEXT(64, block)

	REDUCE(VMAXPS, Y14, Y8)
	VMOVSS X14, peak+48(FP)
	VZEROUPPER
	RET

#define TO_INTEGERS(at, v) \
	VMULPS    at(SI)(AX*4), Y4, v; \
	VCVTPS2DQ v, v

TEXT ·roundAVX2(SB), NOSPLIT, $0-53
	MOVQ         dst_base+0(FP), DI
	MOVQ         src_base+24(FP), SI
	MOVQ         src_len+32(FP), CX
	VBROADCASTSS scale+48(FP), Y4
	MOVBLZX      flip+52(FP), AX
	VMOVD        AX, X5
	VPBROADCASTB X5, Y5
	MOVQ         $0x0703060205010400, AX // undoes the interleaving of the packs
	VMOVQ        AX, X6
	VPMOVZXBD    X6, Y6
	XORQ         AX, AX

step:
	TO_INTEGERS(0, Y0); TO_INTEGERS(32, Y1); TO_INTEGERS(64, Y2); TO_INTEGERS(96, Y3)
	VPACKSSDW Y1, Y0, Y0
	VPACKSSDW Y3, Y2, Y2
	VPACKSSWB Y2, Y0, Y0
	VPERMD    Y0, Y6, Y0
	VPXOR     Y5, Y0, Y0
	VMOVDQU   Y0, (DI)(AX*1)
	NEXT(32, step)
	VZEROUPPER
	RET

#define EXP2_CONSTANTS \
	VBROADCASTSS CONSTANT(numbers_one), Y8; \
	VBROADCASTSS CONSTANT(numbers_exp1), Y9; \
	VBROADCASTSS CONSTANT(numbers_exp2), Y10; \
	VBROADCASTSS CONSTANT(numbers_exp3), Y11; \
	VBROADCASTSS CONSTANT(numbers_exp4), Y12; \
	VBROADCASTSS CONSTANT(numbers_low), Y13

// Sets Y0 to 2^Y1. Overwrites Y1 and Y2.
#define EXP2 \
	VMAXPS      Y13, Y1, Y1; \
	VCVTPS2DQ   Y1, Y2; \
	VCVTDQ2PS   Y2, Y0; \
	VSUBPS      Y0, Y1, Y1; \
	VMOVAPS     Y12, Y0; \
	VFMADD213PS Y11, Y1, Y0; \
	VFMADD213PS Y10, Y1, Y0; \
	VFMADD213PS Y9, Y1, Y0; \
	VFMADD213PS Y8, Y1, Y0; \
	VPSLLD      $23, Y2, Y2; \
	VPADDD      Y2, Y0, Y0

TEXT ·geluAVX2(SB), NOSPLIT, $0-24
	MOVQ x_base+0(FP), SI
	MOVQ x_len+8(FP), CX
	EXP2_CONSTANTS
	VBROADCASTSS CONSTANT(numbers_gelu1), Y5
	VBROADCASTSS CONSTANT(numbers_gelu3), Y6
	VBROADCASTSS CONSTANT(numbers_high), Y7
	XORQ AX, AX

step:
	VMOVUPS     (SI)(AX*4), Y3
	VMULPS      Y3, Y3, Y1
	VFMADD213PS Y5, Y6, Y1
	VMULPS      Y3, Y1, Y1
	VMINPS      Y7, Y1, Y1
	EXP2
	VADDPS      Y8, Y0, Y0
	VDIVPS      Y0, Y3, Y0
	VMOVUPS     Y0, (SI)(AX*4)
	NEXT(8, step)
	VZEROUPPER
	RET

TEXT ·softmaxAVX2(SB), NOSPLIT, $0-24
	MOVQ x_base+0(FP), SI
	MOVQ x_len+8(FP), CX
	EXP2_CONSTANTS
	VBROADCASTSS CONSTANT(numbers_log2e), Y5
	VMOVUPS (SI), Y3
	XORQ    AX, AX

peak:
	VMAXPS (SI)(AX*4), Y3, Y3
	NEXT(8, peak)
	REDUCE(VMAXPS, Y3, Y0)
	VXORPS Y4, Y4, Y4
	XORQ   AX, AX

power:
	VMOVUPS (SI)(AX*4), Y1
	VSUBPS  Y3, Y1, Y1
	VMULPS  Y5, Y1, Y1
	EXP2
	VMOVUPS Y0, (SI)(AX*4)
	VADDPS  Y0, Y4, Y4
	NEXT(8, power)
	REDUCE(VADDPS, Y4, Y0)
	VDIVPS Y4, Y8, Y4
	XORQ   AX, AX

scale:
	VMULPS  (SI)(AX*4), Y4, Y0
	VMOVUPS Y0, (SI)(AX*4)
	NEXT(8, scale)
	VZEROUPPER
	RET

TEXT ·addNormAVX2(SB), NOSPLIT, $0-100
	MOVQ         x_base+0(FP), SI
	MOVQ         x_len+8(FP), CX
	MOVQ         y_base+24(FP), DI
	MOVQ         gain_base+48(FP), R8
	MOVQ         bias_base+72(FP), R9
	VBROADCASTSS epsilon+96(FP), Y5
	VBROADCASTSS CONSTANT(numbers_one), Y6
	VCVTSI2SSQ   CX, X6, X4
	VBROADCASTSS X4, Y4
	VXORPS       Y2, Y2, Y2
	VXORPS       Y3, Y3, Y3
	XORQ         AX, AX

sum:
	VMOVUPS (SI)(AX*4), Y0
	VADDPS  (DI)(AX*4), Y0, Y0
	VMOVUPS Y0, (SI)(AX*4)
	VADDPS  Y0, Y2, Y2
	NEXT(8, sum)
	REDUCE(VADDPS, Y2, Y0)
	VDIVPS Y4, Y2, Y2 // the mean
	XORQ   AX, AX

squares:
	VSUBPS      (SI)(AX*4), Y2, Y0
	VFMADD231PS Y0, Y0, Y3
	NEXT(8, squares)
	REDUCE(VADDPS, Y3, Y0)
	VDIVPS  Y4, Y3, Y3
	VADDPS  Y5, Y3, Y3
	VSQRTPS Y3, Y3
	VDIVPS  Y3, Y6, Y3 // one over the deviation
	XORQ    AX, AX

scale:
	VMOVUPS     (SI)(AX*4), Y0
	VSUBPS      Y2, Y0, Y0
	VMULPS      Y3, Y0, Y0
	VMOVUPS     (R9)(AX*4), Y1
	VFMADD231PS (R8)(AX*4), Y0, Y1
	VMOVUPS     Y1, (SI)(AX*4)
	NEXT(8, scale)
	VZEROUPPER
	RET
