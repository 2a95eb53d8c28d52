#include "fixed_run.c"
#include "out_of_line.c"

#if defined(__clang__) /* Clang has no name for the accumulator, and keeps nothing in it */
#define FIXED_ACCUMULATOR
#else
#define FIXED_ACCUMULATOR "acc",
#endif

/*
 * The number of rows is a multiple of four. MAC16 has one accumulator, so this sums one row at a time, whose pairs of
 * weights are 16 bytes apart. m0 and m1 hold the next two pairs of inputs, so x needs room for two more pairs at its end.
 * The function is not inlined, so that no hardware loop of the compiler's can enclose this one.
 */
OUT_OF_LINE
static void fixed_blocks(int32_t *y, const int16_t *x, const int16_t *w, const struct fixed_run *run)
{
    const int32_t *const last = y + run->rows;
    const size_t pairs = run->pairs, half = (size_t)run->half;
    const size_t mode = (size_t)(run->shift | run->adds << 6) | pairs % 2 << 5; /* SSR reads the low five bits */
    for (int32_t at, from, a, b; y != last; w += 8 * pairs - 8) __asm__ volatile(
        "   ssr %[mode]\n"
        "   j 1f\n"
        "   .balign 4\n" /* puts the loop at 2 mod 4, as it must be, where the assembler does not align it */
        "1: addi %[at], %[x], -4\n"
        "   ldinc m0, %[at]\n"
        "   ldinc m1, %[at]\n"
        "   wsr %[half], acclo\n"
        "   or %[from], %[w], %[w]\n"
        "   addi %[w], %[w], 4\n"
        "   loopnez %[turns], 2f\n"
        "   l32i %[a], %[from], 0\n"
        "   l32i %[b], %[from], 16\n"
        "   addi %[from], %[from], 32\n"
        "   mula.da.ll m0, %[a]\n"
        "   mula.da.hh.ldinc m0, %[at], m0, %[a]\n"
        "   mula.da.ll m1, %[b]\n"
        "   mula.da.hh.ldinc m1, %[at], m1, %[b]\n"
        "2: bbci %[mode], 5, 3f\n"
        "   l32i %[a], %[from], 0\n"
        "   mula.da.ll m0, %[a]\n"
        "   mula.da.hh m0, %[a]\n"
        "3: rsr %[a], acclo\n"
        "   sra %[a], %[a]\n"
        "   bbci %[mode], 6, 4f\n"
        "   l32i %[b], %[y], 0\n"
        "   add %[a], %[a], %[b]\n"
        "4: s32i %[a], %[y], 0\n"
        "   addi %[y], %[y], 4\n"
        "   bne %[y], %[end], 1b\n"
        : [y] "+&r"(y), [w] "+&r"(w), [at] "=&r"(at), [from] "=&r"(from), [a] "=&r"(a), [b] "=&r"(b)
        : [x] "r"(x), [end] "r"(y + 4), [half] "r"(half), [mode] "r"(mode), [turns] "r"(pairs / 2)
        : FIXED_ACCUMULATOR "memory");
}
