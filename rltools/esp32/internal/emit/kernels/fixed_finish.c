#include "fixed_biased.c"
#include "fixed_matrix.c"
#include "fixed_pack.c"
#include "out_of_line.c"

static inline int fixed_output(float *y, int32_t sum, const int32_t *row, int32_t top, int relu)
{
    const struct fixed_number x = fixed_biased(sum, row, top);
    if (!relu || x.value > 0) return fixed_pack(y, x);
    fixed_store(y, 0);
    return 1;
}

/* y = sums + b, followed by a ReLU if relu is set. Returns 0 if a result is out of range. */
OUT_OF_LINE
static int fixed_finish(float *y, const int32_t *sums, int32_t top, const struct fixed_matrix *m, int relu)
{
    const int32_t *row = m->rows, *const end = sums + m->outputs / 2 * 2;
    for (; relu && sums != end; y += 2, sums += 2, row += 4) {
        if (!fixed_output(y, sums[0], row, top, 1) || !fixed_output(y + 1, sums[1], row + 2, top, 1)) return 0;
    }
    for (; sums != end; y += 2, sums += 2, row += 4) {
        if (!fixed_output(y, sums[0], row, top, 0) || !fixed_output(y + 1, sums[1], row + 2, top, 0)) return 0;
    }
    return m->outputs % 2 == 0 || fixed_output(y, *sums, row, top, relu);
}
