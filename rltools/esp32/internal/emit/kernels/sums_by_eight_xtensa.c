#include <stddef.h>
#include "float_registers.c"
#include "out_of_line.c"
#include "patch.c"

/*
 * Computes one or more blocks of eight rows. w points to the patch's first column in the first block.
 * The compiler supplies the calling convention. It is not inlined, so that no hardware loop of the
 * compiler's can enclose this one and lose LBEG, LEND and LCOUNT.
 */
OUT_OF_LINE
static void sums_by_eight(float *y, const float *x, const float *w, const float *b, const struct patch *patch,
                          size_t blocks)
{
    /* In bytes: from the end of a run to the next, and from past the last run to the next block's first. */
    const size_t x_gap = 4 * (patch->x_stride - patch->length), x_back = 4 * patch->runs * patch->x_stride;
    const size_t w_gap = 32 * (patch->w_stride - patch->length), w_rest = 32 * (patch->columns - patch->runs * patch->w_stride);
    size_t left;
    __asm__ volatile(
        "   j 1f\n"
        "   .balign 4\n" /* puts the loop at 2 mod 4, as it must be, where the assembler does not align it */
        "1: lsip f0, %[b], 4\n lsip f1, %[b], 4\n lsip f2, %[b], 4\n lsip f3, %[b], 4\n"
        "   lsip f4, %[b], 4\n lsip f5, %[b], 4\n lsip f6, %[b], 4\n lsip f7, %[b], 4\n"
        "   or %[left], %[runs], %[runs]\n"
        "2: addi %[left], %[left], -1\n"
        "   loopnez %[length], 3f\n"
        "   lsip f8, %[x], 4\n"
        "   lsip f9, %[w], 4\n lsip f10, %[w], 4\n lsip f11, %[w], 4\n lsip f12, %[w], 4\n"
        "   madd.s f0, f9, f8\n  lsip f9, %[w], 4\n"
        "   madd.s f1, f10, f8\n lsip f10, %[w], 4\n"
        "   madd.s f2, f11, f8\n lsip f11, %[w], 4\n"
        "   madd.s f3, f12, f8\n lsip f12, %[w], 4\n"
        "   madd.s f4, f9, f8\n madd.s f5, f10, f8\n madd.s f6, f11, f8\n madd.s f7, f12, f8\n"
        "3: add %[x], %[x], %[x_gap]\n"
        "   add %[w], %[w], %[w_gap]\n"
        "   bnez %[left], 2b\n"
        "   ssip f0, %[y], 4\n ssip f1, %[y], 4\n ssip f2, %[y], 4\n ssip f3, %[y], 4\n"
        "   ssip f4, %[y], 4\n ssip f5, %[y], 4\n ssip f6, %[y], 4\n ssip f7, %[y], 4\n"
        "   sub %[x], %[x], %[x_back]\n"
        "   add %[w], %[w], %[w_rest]\n"
        "   addi %[blocks], %[blocks], -1\n"
        "   bnez %[blocks], 1b\n"
        : [y] "+&r"(y), [x] "+&r"(x), [w] "+&r"(w), [b] "+&r"(b), [blocks] "+&r"(blocks), [left] "=&r"(left)
        : [runs] "r"(patch->runs), [length] "r"(patch->length),
          [x_gap] "r"(x_gap), [x_back] "r"(x_back), [w_gap] "r"(w_gap), [w_rest] "r"(w_rest)
        : FLOAT_REGISTERS "memory");
}
