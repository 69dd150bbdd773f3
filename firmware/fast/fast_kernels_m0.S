/* The two kernels for the Cortex-M0, on 15-bit digits. fast_internal.h has their contracts, and
 * fast_kernels.c explains the arithmetic. On any other core this file is empty.
 *
 * A multiplication overwrites one of its factors and reaches only r0 to r7, so compiled code spends
 * a third of its time on moves.
 */
#include "fast_internal.h"

#if FAST_M0_ASSEMBLY

    .syntax unified
    .thumb

.macro function name
    .section .text.\name, "ax", %progbits
    .balign 4
    .global \name
    .type \name, %function
    .thumb_func
\name:
.endm

/* int32_t fast_divsteps(transition *t, uint32_t f, uint32_t g, int32_t zeta)
 *
 * In: r0 t, r1 f, r2 g, r3 zeta.  Out: r0 zeta.  Clobbers: r1-r3, flags.  Stack: 20 bytes.
 */
#define f     r1 /* During the steps, (f - 1) / 2. */
#define g     r2
#define zeta  r3
#define swap  r4
#define even  r5
#define term  r6
#define start r7

/* Store the row of the matrix that `row` stands for. */
.macro unpack row
    adds    r6, \row, r4
    asrs    r6, #15
    lsls    \row, #15
    movs    r5, r6
    muls    r5, start, r5
    subs    \row, r5
    stm     r0!, {\row, r6}
.endm

function fast_divsteps
    push    {r4-r7, lr}
    lsls    r4, f, #1
    adds    r4, f
    movs    r5, #2
    eors    r4, r5
    muls    g, r4, g
    muls    f, r4, f
    subs    r5, f, #1 /* The error, negated. */
    subs    f, #2
    muls    f, r5, f
    adds    f, #1
    muls    g, f, g
    lsls    g, #17
    asrs    g, #17
    ldr     r4, =1 << 30
    adds    g, r4
    movs    start, g
    movs    f, #0

    /* With g halved and its low bit in the carry, (g + f) / 2 and (g - f) / 2 are one addition. */
    .rept 15
    asrs    swap, zeta, #31
    asrs    g, #1
    sbcs    even, even
    mov     term, f
    eors    term, swap
    bics    term, even
    bics    swap, even
    adcs    g, term
    eors    zeta, swap
    subs    zeta, #1
    ands    swap, g
    adds    f, swap
    .endr

    lsls    f, #1
    adds    f, #1
    ldr     r4, =1 << 14
    unpack  f
    unpack  g
    movs    r0, zeta
    pop     {r4-r7, pc}
    .ltorg
    .size fast_divsteps, . - fast_divsteps

/* void fast_transform(column *low, column *top, const transition *t, const cofactors *de)
 *
 * In: r0 low, r1 top, r2 t, r3 de.  Clobbers: r0-r3, r12, flags.  Stack: 36 bytes.
 */
#define at   r0 /* The column that is written next: its f in the first pass, its d in the second. */
#define tmp  r1
#define q    r6
#define r    r7
#define u    r8
#define v    r9
#define kd   r10 /* The multiples of m; until then, kd holds de. */
#define ke   r11
#define last r12 /* Where `at` stands when the top column is next. */
#define mask lr

#define COLUMN 10 /* sizeof(column) */

/* Two pairs of registers take turns: one holds the sums, and the other a digit of each number. */
#define EVEN r4, r5, r2, r3
#define ODD  r2, r3, r4, r5

.macro add_product sum, factor, digit
    mov     tmp, \factor
    muls    tmp, \digit, tmp
    adds    \sum, tmp
.endm

/* Add the multiples of the digit of m that lies `offset` beyond `at`. */
.macro add_multiples sx, sy, x, offset
    ldrh    \x, [at, #\offset + 4]
    add_product \sx, kd, \x
    add_product \sy, ke, \x
.endm

/* Start the sums in r2 and r3 from the first column. */
.macro first_column
    ldrh    r3, [at]
    ldrh    r5, [at, #2]
    mov     r2, u
    muls    r2, r3, r2
    add_product r2, v, r5
    muls    r3, q, r3
    muls    r5, r, r5
    adds    r3, r5
.endm

/* Add the products of the column after `offset` to the sums, and store their low digits at
 * `offset`, which divides by 2^15. x and y then hold the carries. */
.macro next_column sx, sy, x, y, offset, modular, signed=0
    ldrh    \x, [at, #\offset + COLUMN]
    ldrh    \y, [at, #\offset + COLUMN + 2]
    .if \signed
    sxth    \x, \x
    sxth    \y, \y
    .endif
    add_product \sx, u, \x
    add_product \sx, v, \y
    muls    \x, q, \x
    adds    \sy, \x
    muls    \y, r, \y
    adds    \sy, \y
    .if \modular
    add_multiples \sx, \sy, \x, \offset + COLUMN
    .endif
    asrs    \x, \sx, #15
    asrs    \y, \sy, #15
    mov     tmp, mask
    ands    \sx, tmp
    ands    \sy, tmp
    strh    \sx, [at, #\offset]
    strh    \sy, [at, #\offset + 2]
.endm

/* The columns after the first, two at a time. Bit 1 of their span tells an odd number of them. */
.macro other_columns modular
    asrs    r4, r2, #15
    asrs    r5, r3, #15
    mov     tmp, last
    subs    tmp, at
    beq     3f
    lsls    tmp, #30
    beq     1f
    movs    r2, r4
    movs    r3, r5
    subs    at, #COLUMN
    b       2f
1:  next_column EVEN, 0, \modular
2:  next_column ODD, COLUMN, \modular
    adds    at, #2 * COLUMN
    cmp     at, last
    bne     1b
3:  next_column EVEN, 0, \modular, 1
    strh    r2, [at, #COLUMN]
    strh    r3, [at, #COLUMN + 2]
.endm

.macro leave
    pop     {r4-r7}
    mov     r8, r4
    mov     r9, r5
    mov     r10, r6
    mov     r11, r7
    pop     {r4-r7, pc}
.endm

function fast_transform
    push    {r4-r7, lr}
    mov     r4, r8
    mov     r5, r9
    mov     r6, r10
    mov     r7, r11
    push    {r4-r7}
    ldm     r2!, {r4, r5, q, r}
    mov     u, r4
    mov     v, r5
    mov     kd, r3
    ldr     r4, =0x7fff
    mov     mask, r4

4:  subs    r1, #COLUMN
    mov     last, r1
    first_column
    other_columns 0

    mov     r4, kd
    cmp     r4, #0
    bne     6f
    leave

6:  ldm     r4, {at, r1, r4, r5}
    adds    at, #4
    adds    r1, #4
    cmp     r5, #0
    bne     5f
    mov     kd, r5 /* d and e are short. Run the first pass on them, and return. */
    b       4b

5:  subs    r1, #COLUMN
    mov     last, r1
    first_column
    lsls    r4, #17
    movs    r5, r4
    muls    r4, r2, r4
    muls    r5, r3, r5
    asrs    r4, #17
    asrs    r5, #17
    mov     kd, r4
    mov     ke, r5
    ldrh    tmp, [at, #4]
    muls    r4, tmp, r4
    muls    r5, tmp, r5
    adds    r2, r4
    adds    r3, r5
    other_columns 1
    leave
    .ltorg
    .size fast_transform, . - fast_transform

#endif

#if defined(__linux__) && defined(__ELF__)
    .section .note.GNU-stack, "", %progbits /* Or the linker makes the stack executable. */
#endif
