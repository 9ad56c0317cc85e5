@ fn(state: r0, first round constant: r1, end of the constants: r2), for an even number of rounds.
@
@ Each round reads one copy of the state through lr and writes the other, so the loop is one
@ round long. The second copy is on the stack.

.set .Leffects, 0       @ theta's column effects: five even halves, then five odd
.set .Lconstants, 40    @ the next round constant, and their end
.set .Lswap, 48         @ the two copies' addresses, xored
.set .Lcopy, 56

@ Adds `reg`, the next word in memory, to its column's parity. That of column x gathers in the
@ register where the effect on column x + 1 will be: r3 to r7 for even halves, r8 to r12 for odd.
.macro gather reg
    .set .Lplane, (.Lorder >> (4 * (.Lindex / 5))) & 15
    .set .Lat, .Lindex % 5
    .set .Lto_row, .Lplane / 2
    .set .Lto_half, .Lplane % 2
    fyber_source .Lat, .Lto_row, .Lto_half
    .set .Lsum, 3 + 5 * .Lhalf + (.Lcolumn + 1) % 5
    owed_by_source
    .irp n, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12
        .if \n == .Lsum
            .if (.Lstarted >> \n) & 1
                fyber_turned eor, r\n, r\n, \reg, .Lowed
            .elseif .Lowed & 31
                ror r\n, \reg, #(-.Lowed & 31)
            .else
                mov r\n, \reg
            .endif
        .endif
    .endr
    .set .Lstarted, .Lstarted | (1 << .Lsum)
    .set .Lindex, .Lindex + 1
.endm

@ Sets .Lowed for the word that `fyber_source` has just described.
.macro owed_by_source
    .set .Lfrom_column, .Lcolumn
    .set .Lfrom_row, .Lrow
    .set .Lfrom_half, .Lhalf
    fyber_word .Lfrom_column, .Lfrom_row, .Lfrom_half
.endm

@ Applies theta to r`x`. r7 holds the even effect on column 0; r8 to r12 hold one half of each
@ column's effect, and bit n of .Lodd says whether rn holds the odd one.
.macro theta x, y, h
    fyber_source \x, \y, \h
    owed_by_source
    .if .Lfrom_column == 0 && .Lfrom_half == 0
        fyber_turned eor, r\x, r7, r\x, .Lowed
    .else
        .irp n, 8, 9, 10, 11, 12
            .if \n == 8 + .Lfrom_column
                .if ((.Lodd >> \n) & 1) != .Lfrom_half
                    ldr r\n, [sp, #(.Leffects + 20 * .Lfrom_half + 4 * .Lfrom_column)]
                    .set .Lodd, .Lodd ^ (1 << \n)
                .endif
                fyber_turned eor, r\x, r\n, r\x, .Lowed
            .endif
        .endr
    .endif
.endm

@ Stores half `h` of lane (x0, y) of the new state, after chi and iota. Lane 0 must come last.
.macro chi x0, x1, x2, y, h
    fyber_source \x1, \y, \h
    .set .Lturn1, .Lturn
    fyber_source \x2, \y, \h
    .set .Lturn2, .Lturn
    fyber_word \x0, \y, \h
    fyber_turned bic, r5, r\x2, r\x1, (.Lturn1-.Lturn2)
    fyber_turned eor, r5, r\x0, r5, (.Lturn2-.Lowed)
    .if \x0 == 0 && \y == 0
        .if \h == 0
            ldr r1, [sp, #.Lconstants]
            ldr r1, [r1]
        .else
            ldrd r2, r3, [sp, #.Lconstants]
            ldr r1, [r2, #4]
            adds r2, #8
            str r2, [sp, #.Lconstants]
            cmp r2, r3          @ nothing changes the flags before the round ends
        .endif
        eor r5, r5, r1
    .endif
    str r5, [r6, #.Loffset]
.endm

    push {r4-r11, lr}
    sub sp, #(.Lcopy + 204)
    strd r1, r2, [sp, #.Lconstants]
    add r1, sp, #.Lcopy
    eors r1, r0
    str r1, [sp, #.Lswap]
    mov r6, r0

2:  mov lr, r6
    .set .Lindex, 0
    .set .Lstarted, 0
    .rept 16
        ldm lr!, {r0-r2}
        gather r0
        gather r1
        gather r2
    .endr
    ldrd r0, r1, [lr], #-192
    gather r0
    gather r1

    @ Each effect replaces a parity that no later line needs.
    eor r2, r3, r10, ror #31
    eor r10, r10, r7
    eor r7, r7, r9, ror #31
    eor r9, r9, r6
    eor r6, r6, r8, ror #31
    eor r8, r8, r5
    eor r5, r5, r12, ror #31
    eor r12, r12, r4
    eor r4, r4, r11, ror #31
    eor r11, r11, r3
    stm sp, {r2, r4-r12}
    mov r7, r2
    .set .Lodd, 0x1f00

    ldr r6, [sp, #.Lswap]
    eor r6, r6, lr
    .irp position, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9
        .set .Lto_row, ((.Lorder >> (4 * \position)) & 15) / 2
        .set .Lto_half, (.Lorder >> (4 * \position)) & 1
        ldm lr!, {r0-r4}
        .irp x, 0, 1, 2, 3, 4
            theta \x, .Lto_row, .Lto_half
        .endr
        chi 1, 2, 3, .Lto_row, .Lto_half
        chi 2, 3, 4, .Lto_row, .Lto_half
        chi 3, 4, 0, .Lto_row, .Lto_half
        chi 4, 0, 1, .Lto_row, .Lto_half
        chi 0, 1, 2, .Lto_row, .Lto_half
    .endr
    bne 2b

    @ The stack's copy is one round from a state that may be secret.
    mov r0, sp
    .irp n, 1, 2, 3, 4, 5, 6, 7, 8
        mov r\n, #0
    .endr
    .rept (.Lcopy + 200) / 32
        stm r0!, {r1-r8}
    .endr
    add sp, #(.Lcopy + 204)
    pop {r4-r11, pc}

.purgem gather
.purgem owed_by_source
.purgem theta
.purgem chi
