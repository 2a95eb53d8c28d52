#include <stddef.h>
#include "patch.c"
#include "sums_by_eight.c"
#include "sums_by_four.c"

/*
 * y = W x + b, for a patch that starts at column first of W. b may be y.
 * W is cut into blocks of eight rows, then at most one of four, then single rows, and each block is
 * stored column by column. So w is read in order, and one load of x feeds eight sums.
 */
static void weighted_sums(float *y, const float *x, const float *w, const float *b, size_t outputs,
                          const struct patch *patch, size_t first)
{
    size_t row = outputs - outputs % 8;
    if (row > 0) sums_by_eight(y, x, w + 8 * first, b, patch, outputs / 8);
    if (outputs - row >= 4) {
        sums_by_four(y + row, x, w + row * patch->columns + 4 * first, b + row, patch);
        row += 4;
    }
    for (; row < outputs; row++) {
        float sum = b[row];
        for (size_t run = 0; run < patch->runs; run++) {
            const float *v = x + run * patch->x_stride;
            const float *u = w + row * patch->columns + first + run * patch->w_stride;
            for (const float *const end = v + patch->length; v != end; v++, u++) sum += *u * *v;
        }
        y[row] = sum;
    }
}
