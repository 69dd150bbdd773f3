/* uint32_t call_trampoline(struct call *call)
 *
 * In assembly so that, with any compiler, only the branch lies between the rising edge and the
 * callee's first instruction, and so that no register keeps a secret from the serial code or from
 * the last call: the callee would leak it when it saves or overwrites that register.
 */
    .syntax unified
    .thumb

    /* struct call, in call.c */
    .equ STACKED, 16
    .equ CALLEE, 48
    .equ RAISE, 52
    .equ LOWER, 60
    .equ COUNTER, 68
    .equ BEFORE, 72
    .equ AFTER, 76

    .section .text.call_trampoline, "ax", %progbits
    .balign 4
    .global call_trampoline
    .type call_trampoline, %function
call_trampoline:
    push    {r4-r7, lr}
    mov     r2, r8
    mov     r3, r9
    mov     r4, r10
    mov     r5, r11
    push    {r2-r5}
    sub     sp, #36                 /* eight arguments, and alignment to 8 bytes */
    movs    r7, r0
    adds    r0, #STACKED
    mov     r1, sp
    ldmia   r0!, {r2-r5}
    stmia   r1!, {r2-r5}
    ldmia   r0!, {r2-r5}
    stmia   r1!, {r2-r5}
    movs    r0, #0
    mov     r8, r0
    mov     r9, r0
    mov     r10, r0
    mov     r11, r0
    mov     r12, r0
#ifndef __ARM_ARCH_6M__
    umull   r1, r2, r0, r0          /* The multiplier still holds the last call's product. */
#endif
#ifdef __ARM_FP
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    vmov    s\n, r0
    .endr
#endif
    movs    r0, r7
    ldmia   r0, {r0-r3}

    ldr     r4, [r7, #COUNTER]
    ldr     r4, [r4]
    str     r4, [r7, #BEFORE]
    ldr     r6, [r7, #CALLEE]
    ldr     r4, [r7, #RAISE]
    ldr     r5, [r7, #RAISE + 4]
    str     r5, [r4]
    blx     r6
    ldr     r4, [r7, #LOWER]
    ldr     r5, [r7, #LOWER + 4]
    str     r5, [r4]
    ldr     r4, [r7, #COUNTER]
    ldr     r4, [r4]
    str     r4, [r7, #AFTER]

    add     sp, #36
    pop     {r2-r5}
    mov     r8, r2
    mov     r9, r3
    mov     r10, r4
    mov     r11, r5
    pop     {r4-r7, pc}
    .size call_trampoline, . - call_trampoline

    .global call_nothing
    .type call_nothing, %function
call_nothing:
    bx      lr
    .size call_nothing, . - call_nothing

    .global call_idle
    .type call_idle, %function
call_idle:
    movs    r0, #1
    lsls    r0, r0, #16
1:  subs    r0, #1
    bne     1b
    bx      lr
    .size call_idle, . - call_idle
