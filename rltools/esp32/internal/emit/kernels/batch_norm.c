#include <stddef.h>
#include "out_of_line.c"

/* y may be x. The mean is kept apart from beta, since a large one would cancel digits there. */
OUT_OF_LINE
static void batch_norm(float *y, const float *x, const float *mean, const float *scale, const float *beta,
                       size_t features)
{
    for (size_t i = 0; i < features; i++) y[i] = (x[i] - mean[i]) * scale[i] + beta[i];
}
