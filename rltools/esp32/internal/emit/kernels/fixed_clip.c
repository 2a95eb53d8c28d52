#include <stddef.h>
#include "fixed_order.c"
#include "out_of_line.c"

/* For finite values. Either bound may be NULL, and y may be x. The bounds of consecutive inputs are stride apart. */
OUT_OF_LINE
static void fixed_clip(float *y, const float *x, const float *low, const float *high, size_t stride, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const float *v = x + i;
        if (low != NULL && fixed_order(v) < fixed_order(low + i * stride)) v = low + i * stride;
        if (high != NULL && fixed_order(v) > fixed_order(high + i * stride)) v = high + i * stride;
        y[i] = *v;
    }
}
