#include <math.h>

/* The limits keep expf from overflowing or underflowing. */
static int function_exp(float *y, float x)
{
    if (x > 88.72283f) return 0;
    *y = x < -87.33f ? 0.0f : expf(x);
    return 1;
}
