#include "fixed_run.c"

/*
 * The number of rows is a multiple of four, and there are at most 32 pairs. SMLAD multiplies and adds a pair at once.
 * The loop takes all 14 registers, which only a naked function has at every level of optimisation:
 * r0 y, r1 x, r2 w, r3 where to enter the unrolled steps, r4-r7 sums, r8-r9 inputs, and the rest weights.
 */
#define FIXED_UNUSED __attribute__((unused))
__attribute__((naked, noinline))
static void fixed_blocks(FIXED_UNUSED int32_t *y, FIXED_UNUSED const int16_t *x, FIXED_UNUSED const int16_t *w,
                         FIXED_UNUSED const struct fixed_run *run)
{
    __asm__(
        "    push  {r4-r11, lr}\n"
        "    ldm   r3, {r4-r8}\n"
        "    add   r9, r0, r5, lsl #2\n"
        "    lsr   r10, r4, #1\n"
        "    and   r4, r4, #1\n"
        "    push  {r1, r4, r6-r9}\n"       /* x, whether the pairs are odd, half, shift, adds, the end of y */
        "    adr.w r3, 3f\n"
        "    mov   r11, #44\n"              /* the bytes of a step */
        "    mls   r3, r10, r11, r3\n"
        "1:  ldrd  r1, r5, [sp]\n"
        "    ldr   r4, [sp, #8]\n"
        "    cbz   r5, 2f\n"
        "    ldr   r8, [r1], #4\n"
        "    ldm   r2!, {r10-r12, lr}\n"
        "    smlad r7, r8, lr, r4\n"
        "    smlad r6, r8, r12, r4\n"
        "    smlad r5, r8, r11, r4\n"
        "    smlad r4, r8, r10, r4\n"
        "    mov   pc, r3\n"
        "2:  mov   r5, r4\n"
        "    mov   r6, r4\n"
        "    mov   r7, r4\n"
        "    mov   pc, r3\n"
        "    .rept 16\n"
        "    ldrd  r8, r9, [r1], #8\n"
        "    ldm   r2!, {r10-r12, lr}\n"
        "    smlad r4, r8, r10, r4\n"
        "    smlad r5, r8, r11, r5\n"
        "    smlad r6, r8, r12, r6\n"
        "    smlad r7, r8, lr, r7\n"
        "    ldm   r2!, {r10-r12, lr}\n"
        "    smlad r4, r9, r10, r4\n"
        "    smlad r5, r9, r11, r5\n"
        "    smlad r6, r9, r12, r6\n"
        "    smlad r7, r9, lr, r7\n"
        "    .endr\n"
        "3:  ldrd  r8, r1, [sp, #12]\n"
        "    asr   r4, r4, r8\n"
        "    asr   r5, r5, r8\n"
        "    asr   r6, r6, r8\n"
        "    asr   r7, r7, r8\n"
        "    cbz   r1, 4f\n"
        "    ldm   r0, {r10-r12, lr}\n"
        "    add   r4, r4, r10\n"
        "    add   r5, r5, r11\n"
        "    add   r6, r6, r12\n"
        "    add   r7, r7, lr\n"
        "4:  stm   r0!, {r4-r7}\n"
        "    ldr   r1, [sp, #20]\n"
        "    cmp   r0, r1\n"
        "    bne   1b\n"
        "    add   sp, sp, #24\n"
        "    pop   {r4-r11, pc}\n");
}
