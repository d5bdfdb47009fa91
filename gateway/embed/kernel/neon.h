// Instructions that Go's assembler lacks, on four 32-bit lanes. Operands are
// register numbers in Arm's order: the destination first.
#define ENCODE(opcode, d, n, m) WORD $((opcode) | (m)<<16 | (n)<<5 | (d))

#define FADD(d, n, m)  ENCODE(0x4E20D400, d, n, m)
#define FADDP(d, n, m) ENCODE(0x6E20D400, d, n, m)
#define FSUB(d, n, m)  ENCODE(0x4EA0D400, d, n, m)
#define FMUL(d, n, m)  ENCODE(0x6E20DC00, d, n, m)
#define FDIV(d, n, m)  ENCODE(0x6E20FC00, d, n, m)
#define FMLA(d, n, m)  ENCODE(0x4E20CC00, d, n, m)
#define FMAX(d, n, m)  ENCODE(0x4E20F400, d, n, m)
#define FMAXP(d, n, m) ENCODE(0x6E20F400, d, n, m)
#define FMIN(d, n, m)  ENCODE(0x4EA0F400, d, n, m)
#define FABS(d, n)     ENCODE(0x4EA0F800, d, n, 0)
#define FSQRT(d, n)    ENCODE(0x6EA1F800, d, n, 0)
#define FCVTNS(d, n)   ENCODE(0x4E21A800, d, n, 0)
#define SCVTF(d, n)    ENCODE(0x4E21D800, d, n, 0)
#define REV64(d, n)    ENCODE(0x4EA00800, d, n, 0)
#define EXT8(d, n)     ENCODE(0x6E004000, d, n, n)
#define MOVE(d, n)     ENCODE(0x4EA01C00, d, n, n)
#define CLEAR(d)       ENCODE(0x6F00E400, d, 0, 0)

// Adds to each lane of d the dot product of that lane's bytes in n with those of one lane of m.
#define SDOT(d, n, m, lane) ENCODE(0x4F80E000 | ((lane)&1)<<21 | ((lane)>>1)<<11, d, n, m)

// Repeats a macro for four registers in a row.
#define FOUR(op, first) op(first); op(first+1); op(first+2); op(first+3)
#define SIXTEEN(op)     FOUR(op, 0); FOUR(op, 4); FOUR(op, 8); FOUR(op, 12)
