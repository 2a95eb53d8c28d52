#include "fixed_biased.c"
#include "fixed_pack.c"
#include "fixed_sums.c"
#include "out_of_line.c"

/* y = Wx + b, through a ReLU if asked. Returns 0 at a result that is out of range. */
OUT_OF_LINE
static int fixed_dense(float *y, const float *x, const struct fixed_matrix *m, int relu, int32_t *sums, int16_t *q)
{
    const int32_t top = fixed_sums(sums, q, x, m), *row = m->rows, *const end = sums + m->outputs;
    if (relu) {
        do {
            const struct fixed_number sum = fixed_biased(*sums, row, top);
            if (sum.value <= 0) fixed_store(y, 0);
            else if (!fixed_pack(y, sum)) return 0;
        } while (y++, row += 2, ++sums != end);
    } else {
        do {
            if (!fixed_pack(y, fixed_biased(*sums, row, top))) return 0;
        } while (y++, row += 2, ++sums != end);
    }
    return 1;
}
