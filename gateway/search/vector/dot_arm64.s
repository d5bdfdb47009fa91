#include "textflag.h"

// func dot(a, b []byte) int32
// The lengths are equal, and a positive multiple of 32. Every arm64 CPU has these
// instructions, but Go's assembler lacks the names of some.
TEXT ·dot(SB), NOSPLIT, $0-52
	MOVD a_base+0(FP), R0
	MOVD a_len+8(FP), R2
	MOVD b_base+24(FP), R1
	VEOR V0.B16, V0.B16, V0.B16
	VEOR V1.B16, V1.B16, V1.B16

step:
	// No code is -128, so two products fit in an int16.
	VLD1.P 32(R0), [V2.B16, V3.B16]
	VLD1.P 32(R1), [V4.B16, V5.B16]
	WORD   $0x0e24c046              // smull  v6.8h, v2.8b, v4.8b
	WORD   $0x0e25c067              // smull  v7.8h, v3.8b, v5.8b
	WORD   $0x4e248046              // smlal2 v6.8h, v2.16b, v4.16b
	WORD   $0x4e258067              // smlal2 v7.8h, v3.16b, v5.16b
	WORD   $0x4e6068c0              // sadalp v0.4s, v6.8h
	WORD   $0x4e6068e1              // sadalp v1.4s, v7.8h
	SUBS   $32, R2
	BNE    step

	VADD  V1.S4, V0.S4, V0.S4
	VADDV V0.S4, V0
	VMOV  V0.S[0], R0
	MOVW  R0, ret+48(FP)
	RET
