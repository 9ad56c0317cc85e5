@ fn(polynomial: r0, twiddles: r1, q: r2): the NTT, in four passes of two layers each.
@ With .Linverse set it is the inverse, which reads the twiddles backwards and takes a scale at r3.
@
@   r0          the first of the four coefficients in hand
@   r1 to r6    a block's twiddles: its own, its lower half's and its upper half's, each as a value
@               and a quotient
@   r7 to r10   the four coefficients, one from each quarter of the block
@   r11, r12    a scratch register, and q
@   lr          the next twiddles, or in a block of several turns the end of its first quarter

.set .Lend, 0           @ the end of the polynomial
.set .Ltwiddles, 4      @ the next twiddles, while lr is in use
.set .Lscale, 8

@ Barrett's product of x and a constant.
.macro times x, value, quotient
    smmulr r11, \x, \quotient
    mul \x, \x, \value
    mls \x, r11, r12, \x
.endm

.macro butterfly a, b, value, quotient
    .if .Linverse
        @ (a + b, (b - a) zeta)
        sub \b, \b, \a
        add \a, \b, \a, lsl #1
        times \b, \value, \quotient
    .else
        @ (a + b zeta, a - b zeta). The subtraction is free, as part of the product.
        smmulr r11, \b, \quotient
        mls \b, \b, \value, \a
        mla \b, r11, r12, \b
        rsb \a, \b, \a, lsl #1
    .endif
.endm

@ The inverse of a zeta is minus the one at the mirrored place in its layer, so halves change places.
.macro two_layers
    .if .Linverse
        butterfly r7, r8, r5, r6
        butterfly r9, r10, r3, r4
    .endif
    butterfly r7, r9, r1, r2
    butterfly r8, r10, r1, r2
    .if .Linverse == 0
        butterfly r7, r8, r3, r4
        butterfly r9, r10, r5, r6
    .endif
.endm

.macro load_twiddles
    .if .Linverse
        ldmdb lr!, {r1-r6}
    .else
        ldm lr!, {r1-r6}
    .endif
.endm

@ A pass over blocks whose quarters have this many bytes.
.macro pass quarter
2:
    .if \quarter == 4
        ldm r0, {r7-r10}
        .if .Linverse
            ldrd r1, r2, [sp, #.Lscale]
            .irp x, r7, r8, r9, r10
                times \x, r1, r2
            .endr
        .endif
        load_twiddles
        two_layers
        stm r0!, {r7-r10}
    .else
        load_twiddles
        str lr, [sp, #.Ltwiddles]
        add lr, r0, #\quarter
3:      ldr r7, [r0]
        ldr r8, [r0, #\quarter]
        ldr r9, [r0, #(2 * \quarter)]
        ldr r10, [r0, #(3 * \quarter)]
        two_layers
        str r10, [r0, #(3 * \quarter)]
        str r9, [r0, #(2 * \quarter)]
        str r8, [r0, #\quarter]
        str r7, [r0], #4
        cmp r0, lr
        bne 3b
        add r0, r0, #(3 * \quarter)
        ldr lr, [sp, #.Ltwiddles]
    .endif
    ldr r11, [sp, #.Lend]
    cmp r0, r11
    bne 2b
    sub r0, r0, #1024
.endm

    push {r4-r11, lr}
    sub sp, #20
    mov lr, r1
    mov r12, r2
    add r1, r0, #1024
    str r1, [sp, #.Lend]
.if .Linverse
    ldrd r1, r2, [r3]
    strd r1, r2, [sp, #.Lscale]
    .irp quarter, 4, 16, 64, 256
        pass \quarter
    .endr
.else
    .irp quarter, 256, 64, 16, 4
        pass \quarter
    .endr
.endif
    add sp, #20
    pop {r4-r11, pc}

.purgem times
.purgem butterfly
.purgem two_layers
.purgem load_twiddles
.purgem pass
