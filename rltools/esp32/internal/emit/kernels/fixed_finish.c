#include "fixed_biased.c"
#include "fixed_matrix.c"
#include "fixed_pack.c"
#include "out_of_line.c"

/* y = sums + b, through a ReLU if asked. Returns 0 at a result that is out of range. */
OUT_OF_LINE
static int fixed_finish(float *y, const int32_t *sums, int32_t top, const struct fixed_matrix *m, int relu)
{
    const int32_t *row = m->rows, *const end = sums + m->outputs;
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
