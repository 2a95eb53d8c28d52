#include "fixed_blocks.c"
#include "fixed_matrix.c"
#include "out_of_line.c"

/* y = Wx, or y += Wx. */
OUT_OF_LINE
static void fixed_products(int32_t *y, const int16_t *x, const int16_t *w, const struct fixed_matrix *m, int32_t adds)
{
    struct fixed_run run = {m->run / 2, m->outputs / 4 * 4, (int32_t)(1u << m->shift >> 1), m->shift, adds};
    for (size_t left = (m->inputs + 1) / 2; left > 0; left -= run.pairs, x += 2 * run.pairs, run.adds = 1) {
        if (left < run.pairs) run.pairs = left;
        if (run.rows > 0) fixed_blocks(y, x, w, &run);
        w += 2 * run.pairs * run.rows;
        for (size_t row = run.rows; row < m->outputs; row++) {
            int32_t sum = run.half;
            for (const int16_t *at = x; at != x + 2 * run.pairs; at += 2, w += 2) sum += w[0] * at[0] + w[1] * at[1];
            y[row] = (run.adds ? y[row] : 0) + (sum >> run.shift);
        }
    }
}
