#include "fixed_run.c"
#include "out_of_line.c"

/* The rows that are left after the blocks of four. */
OUT_OF_LINE
static void fixed_singles(int32_t *y, const int16_t *x, const int16_t *w, const struct fixed_run *run, size_t rows)
{
    const int16_t *const end = x + 2 * run->pairs;
    for (size_t row = 0; row < rows; row++) {
        int32_t sum = run->half;
        for (const int16_t *at = x; at != end; at += 2, w += 2) sum += w[0] * at[0] + w[1] * at[1];
        y[row] = (run->adds ? y[row] : 0) + (sum >> run->shift);
    }
}
