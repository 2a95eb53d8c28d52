#include <stddef.h>
#include "float_registers.c"
#include "out_of_line.c"
#include "patch.c"

/* Computes one block of four rows, like sums_by_eight. */
OUT_OF_LINE
static void sums_by_four(float *y, const float *x, const float *w, const float *b, const struct patch *patch)
{
    const size_t x_gap = 4 * (patch->x_stride - patch->length), w_gap = 16 * (patch->w_stride - patch->length);
    size_t left;
    __asm__ volatile(
        "   j 1f\n"
        "   .balign 4\n"
        "1: lsi f0, %[b], 0\n lsi f1, %[b], 4\n lsi f2, %[b], 8\n lsi f3, %[b], 12\n"
        "   or %[left], %[runs], %[runs]\n"
        "2: addi %[left], %[left], -1\n"
        "   loopnez %[length], 3f\n"
        "   lsip f4, %[x], 4\n"
        "   lsip f5, %[w], 4\n lsip f6, %[w], 4\n lsip f7, %[w], 4\n lsip f8, %[w], 4\n"
        "   madd.s f0, f5, f4\n madd.s f1, f6, f4\n madd.s f2, f7, f4\n madd.s f3, f8, f4\n"
        "3: add %[x], %[x], %[x_gap]\n"
        "   add %[w], %[w], %[w_gap]\n"
        "   bnez %[left], 2b\n"
        "   ssi f0, %[y], 0\n ssi f1, %[y], 4\n ssi f2, %[y], 8\n ssi f3, %[y], 12\n"
        : [x] "+&r"(x), [w] "+&r"(w), [left] "=&r"(left)
        : [y] "r"(y), [b] "r"(b), [runs] "r"(patch->runs), [length] "r"(patch->length),
          [x_gap] "r"(x_gap), [w_gap] "r"(w_gap)
        : FLOAT_REGISTERS "memory");
}
