#include <stddef.h>
#include "out_of_line.c"

OUT_OF_LINE
static void standardize(float *y, const float *x, const float *mean, const float *precision, size_t features)
{
    for (size_t i = 0; i < features; i++) y[i] = (x[i] - mean[i]) * precision[i];
}
