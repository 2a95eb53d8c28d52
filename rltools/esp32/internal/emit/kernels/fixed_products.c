#include "fixed_blocks.c"
#include "fixed_matrix.c"
#include "fixed_singles.c"
#include "out_of_line.c"

static inline struct fixed_run fixed_first_run(const struct fixed_matrix *m, size_t pairs, int32_t adds)
{
    const struct fixed_run run = {pairs, m->outputs / 4 * 4, (int32_t)(1u << m->shift >> 1), m->shift, adds};
    return run;
}

/* y = Wx, or y += Wx. */
OUT_OF_LINE
static void fixed_products(int32_t *y, const int16_t *x, const int16_t *w, const struct fixed_matrix *m, int32_t adds)
{
    const size_t outputs = m->outputs;
    struct fixed_run run = fixed_first_run(m, m->run / 2, adds);
    for (size_t left = (m->inputs + 1) / 2;; x += 2 * run.pairs, w += 2 * run.pairs * outputs, run.adds = 1) {
        if (left < run.pairs) run.pairs = left;
        if (outputs >= 4) fixed_blocks(y, x, w, &run);
        if (outputs % 4 != 0) fixed_singles(y + run.rows, x, w + 2 * run.pairs * run.rows, &run, outputs % 4);
        if ((left -= run.pairs) == 0) return;
    }
}
