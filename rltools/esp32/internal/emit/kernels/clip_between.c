#include <stddef.h>
#include "is_finite.c"
#include "out_of_line.c"

/* Either bound may be NULL, and y may be x. Returns 0 for a value that is not finite, which clipping would hide. */
OUT_OF_LINE
static int clip_between(float *y, const float *x, const float *low, const float *high, size_t features)
{
    for (size_t i = 0; i < features; i++) {
        if (!is_finite(x + i)) return 0;
        float v = x[i];
        if (low != NULL && v < low[i]) v = low[i];
        if (high != NULL && v > high[i]) v = high[i];
        y[i] = v;
    }
    return 1;
}
