#include "fixed_balance.c"
#include "fixed_narrow.c"
#include "fixed_products.c"
#include "out_of_line.c"

/*
 * sums = Wx, for a finite x. Returns the exponent that they share. q takes the rounded inputs, padded to
 * pairs, and then their low bits.
 */
OUT_OF_LINE
static int32_t fixed_sums(int32_t *sums, int16_t *q, const float *x, const struct fixed_matrix *m)
{
    int16_t *const low = m->low_bits > 0 ? q + (m->inputs + 1) / 2 * 2 : NULL;
    if (m->inputs % 2 != 0) {
        q[m->inputs] = 0;
        if (low != NULL) low[m->inputs] = 0;
    }
    const uint32_t top = m->columns == NULL ? fixed_narrow(q, x, m->inputs) : fixed_balance(q, low, x, m->columns, m->inputs);
    if (low != NULL) { /* the smaller terms come first, and are shifted down to meet the next */
        fixed_products(sums, low, m->weights, m, 0);
        for (size_t i = 0; i < m->outputs; i++) sums[i] >>= 15 - m->low_bits;
        fixed_products(sums, q, m->low_weights, m, 1);
        for (size_t i = 0; i < m->outputs; i++) sums[i] = ((sums[i] >> (m->low_bits - 1)) + 1) >> 1;
    }
    fixed_products(sums, q, m->weights, m, low != NULL);
    return (int32_t)top;
}
