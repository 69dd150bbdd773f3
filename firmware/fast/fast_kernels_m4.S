/* The two kernels for the Cortex-M4 and M33, on 30-bit digits. fast_internal.h has their contracts,
 * and fast_kernels.c explains the arithmetic. On any other core this file is empty.
 *
 * Both follow the AAPCS, use no IT block and no floating-point register, and use r9 as an ordinary
 * callee-saved register. Narrow instructions come in pairs, since wide ones that straddle two words
 * leave the fetch unit behind after each load.
 */
#include "fast_internal.h"

#if FAST_ASSEMBLY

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
 * In: r0 t, r1 f, r2 g, r3 zeta.  Out: r0 zeta.  Clobbers: r1-r3, r12, flags.  Stack: 36 bytes.
 */
#define f     r1
#define g     r2
#define zeta  r3
#define sign  r4
#define swap  r5
#define start r12
#define one   lr

/* Run 15 steps for the numbers that end like `from_f` and `from_g`. Their matrix is (u v; q r). */
.macro steps15 from_f, from_g, u, v, q, r
    add     sign, \from_f, \from_f, lsl #1
    eor     sign, sign, #2
    mls     swap, sign, \from_f, one
    mul     sign, sign, \from_g
    mla     swap, swap, swap, swap
    mla     sign, swap, sign, sign
    sbfx    sign, sign, #0, #15
    add     start, sign, #1 << 30
    step    one, start
    .rept 14
    step    f, g
    .endr
    unpack  f, \u, \v
    unpack  g, \q, \r
.endm

.macro step from_f, from_g
    and     sign, \from_g, #1
    and     swap, sign, zeta, lsr #31
    sub     sign, sign, swap, lsl #1
    mla     g, sign, \from_f, \from_g
    eor     zeta, zeta, sign, asr #31
    mla     f, swap, g, \from_f
    subs    zeta, #1
    asrs    g, g, #1
.endm

/* The row of the matrix that `row` stands for. */
.macro unpack row, left, right
    add     \right, \row, #1 << 14
    asr     \right, \right, #15
    lsl     \row, \row, #15
    mls     \left, \right, start, \row
.endm

/* One entry of a product of matrices. */
.macro entry offset, a, b, c, d
    mul     start, \a, \b
    mla     start, \c, \d, start
    str     start, [r0, #\offset]
.endm

function fast_divsteps
    push    {r4-r11, lr}
    mov     one, #1
    mov     r6, f
    mov     r7, g
    steps15 r6, r7, r8, r9, r10, r11
    mul     f, r8, r6
    mla     f, r9, r7, f
    mul     g, r10, r6
    mla     g, r11, r7, g
    lsrs    f, f, #15
    lsrs    g, g, #15
    steps15 f, g, f, r6, g, r7

    /* t = (f r6; g r7) (r8 r9; r10 r11) */
    entry   0, f, r8, r6, r10
    entry   4, f, r9, r6, r11
    entry   8, g, r8, r7, r10
    entry   12, g, r9, r7, r11
    mov.w   r0, zeta
    pop     {r4-r11, pc}
    .size fast_divsteps, . - fast_divsteps

/* void fast_transform(column *low, column *top, const transition *t, const cofactors *de)
 *
 * In: r0 low, r1 top, r2 t, r3 de.  Clobbers: r0-r3, r12, flags.  Stack: 36 bytes.
 */
#define at   r0 /* Where x was read from; y follows it, and in the second pass m follows y. */
#define top  r1 /* The same place in the last column. */
#define kd   r2 /* The multiples of m; until then, 4 and de. */
#define ke   r3
#define x    r4 /* A digit of f in the first pass, of d in the second. */
#define y    r5 /* A digit of g, then of e. */
#define x_lo r6 /* The 64-bit sums that give the new x and y. */
#define x_hi r7
#define y_lo r8
#define y_hi r9
#define u    r10
#define v    r11
#define q    r12
#define r    lr

#define COLUMN 20 /* sizeof(column) */

/* Start the sums from the first column. */
.macro first_column
    ldr     x, [at]
    ldr     y, [at, #4]
    smull   x_lo, x_hi, u, x
    smlal   x_lo, x_hi, v, y
    smull   y_lo, y_hi, q, x
    smlal   y_lo, y_hi, r, y
.endm

/* Drop the low digit of a sum. `four` holds 4. */
.macro carry lo, hi, four
    smull   x, \hi, \hi, \four
    orr     \lo, x, \lo, lsr #30
.endm

/* Add the multiples of the digit of m in x. */
.macro add_multiples
    smlal   x_lo, x_hi, kd, x
    smlal   y_lo, y_hi, ke, x
.endm

/* Carry the sums into the next column and add its products. Store their low digits one column
 * down, which divides by 2^30. */
.macro next_column modular
    .if \modular
    mov     y, #4
    carry   x_lo, x_hi, y
    carry   y_lo, y_hi, y
    .else
    carry   x_lo, x_hi, kd
    carry   y_lo, y_hi, kd
    .endif
    ldr.w   y, [at, #COLUMN + 4]
    ldr     x, [at, #COLUMN]!
    smlal   x_lo, x_hi, v, y
    smlal   x_lo, x_hi, u, x
    smlal   y_lo, y_hi, q, x
    smlal   y_lo, y_hi, r, y
    .if \modular
    ldr.w   x, [at, #8]
    add_multiples
    .endif
    bic     x, x_lo, #0xc0000000
    str     x, [at, #-COLUMN]
    bic     y, y_lo, #0xc0000000
    str     y, [at, #4 - COLUMN]
.endm

/* Store the signed rest of a sum, which fits a digit. */
.macro store_rest lo, hi, offset
    lsr     \lo, \lo, #30
    orr     \lo, \lo, \hi, lsl #2
    str.w   \lo, [at, #\offset]
.endm

/* The columns after the first, two at a time. Bit 2 of their span tells an odd number of them. */
.macro other_columns modular
    subs    x, top, at
    lsls    x, #30
    bcs.w   2f
1:  next_column \modular
2:  next_column \modular
    cmp     at, top
    bne     1b
    store_rest x_lo, x_hi, 0
    store_rest y_lo, y_hi, 4
.endm

function fast_transform
    push    {r4-r11, lr}
    ldm     r2, {u, v, q, r}
    mov     kd, #4
3:  first_column
    other_columns 0
    cbnz    ke, 4f
    pop     {r4-r11, pc}

4:  ldm     ke, {at, top, ke, x}
    adds    at, #8
    adds    top, #8
    cbnz    x, 5f
    movs    ke, #0 /* d and e are short. Run the first pass on them, and return. */
    b.w     3b

5:  first_column
    ldr.w   x, [at, #8]
    mul     kd, x_lo, ke
    mul     ke, y_lo, ke
    sbfx    kd, kd, #0, #30
    sbfx    ke, ke, #0, #30
    add_multiples
    other_columns 1
    pop     {r4-r11, pc}
    .size fast_transform, . - fast_transform

#endif

#if defined(__linux__) && defined(__ELF__)
    .section .note.GNU-stack, "", %progbits /* Or the linker makes the stack executable. */
#endif
