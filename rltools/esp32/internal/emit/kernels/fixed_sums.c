#include "fixed_balance.c"
#include "fixed_largest.c"
#include "fixed_narrow.c"
#include "fixed_products.c"
#include "out_of_line.c"

/* Writes the smaller terms of Wx to sums, for a matrix with low bits. The next 15 bits of each input follow those in q. */
static inline void fixed_low_sums(int32_t *sums, int16_t *q, const float *x, const struct fixed_matrix *m, uint32_t top)
{
    int16_t *const low = q + (m->inputs + 1) / 2 * 2;
    if (m->inputs % 2 != 0) low[m->inputs] = 0;
    for (size_t i = 0; i < m->inputs; i++) {
        const uint32_t bits = fixed_bits(x + i), shift = top + 2 + m->columns[i] - (bits << 1 >> 24);
        const int32_t size = shift > 31 ? 0 : (int32_t)((bits << 8 | FIXED_SIGN) >> shift);
        const int32_t upper = (size + 0x4000) >> 15, lower = size - (upper << 15);
        q[i] = (int16_t)(bits & FIXED_SIGN ? -upper : upper);
        low[i] = (int16_t)(bits & FIXED_SIGN ? -lower : lower);
    }
    fixed_products(sums, low, m->weights, m, 0);
    for (size_t i = 0; i < m->outputs; i++) sums[i] >>= 15 - m->low_bits;
    fixed_products(sums, q, m->low_weights, m, 1);
    for (size_t i = 0; i < m->outputs; i++) sums[i] = ((sums[i] >> (m->low_bits - 1)) + 1) >> 1;
}

/* sums = Wx, for a finite x. Returns their shared exponent. q receives the rounded inputs, padded to pairs. */
OUT_OF_LINE
static int32_t fixed_sums(int32_t *sums, int16_t *q, const float *x, const struct fixed_matrix *m)
{
    uint32_t top;
    if (m->inputs % 2 != 0) q[m->inputs] = 0;
    if (m->columns == NULL) {
        top = fixed_top(fixed_largest(FIXED_LEAST << 24, x, m->inputs));
        fixed_narrow(q, x, m->inputs, top);
    } else {
        top = fixed_top(fixed_balanced_largest(FIXED_LEAST << 24, x, m->columns, m->inputs));
        if (m->low_bits > 0) fixed_low_sums(sums, q, x, m, top);
        else fixed_balance(q, x, m->columns, m->inputs, top);
    }
    fixed_products(sums, q, m->weights, m, m->low_bits > 0);
    return (int32_t)top;
}
