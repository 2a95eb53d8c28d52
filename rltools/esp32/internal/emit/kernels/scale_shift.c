#include <stddef.h>
#include "out_of_line.c"

/* y may be x. */
OUT_OF_LINE
static void scale_shift(float *y, const float *x, const float *scale, const float *shift, size_t features)
{
    for (size_t i = 0; i < features; i++) y[i] = x[i] * scale[i] + shift[i];
}
