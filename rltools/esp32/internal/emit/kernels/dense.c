#include <stddef.h>
#include "out_of_line.c"
#include "weighted_sums.c"

/* y = W x + b. b may be y. */
OUT_OF_LINE
static void dense(float *y, const float *x, const float *w, const float *b, size_t inputs, size_t outputs)
{
    const struct patch all = {.runs = 1, .length = inputs, .x_stride = inputs, .w_stride = inputs, .columns = inputs};
    weighted_sums(y, x, w, b, outputs, &all, 0);
}
