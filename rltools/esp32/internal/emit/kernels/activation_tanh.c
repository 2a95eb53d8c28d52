#include <math.h>
#include "exp_ratio.c"

/* m / (m + 2) for m = e^2|x| - 1, which no rounding takes beyond 1. */
static inline float activation_tanh(float x)
{
    const float size = fabsf(x);
    if (!(size < 10.0f)) return x > 0.0f ? 1.0f : x < 0.0f ? -1.0f : x; /* NaN stays */
    const struct exp_ratio e = exp_ratio(2.0f * size);
    const float above = (e.scale - 1.0f) * e.even + (e.scale + 1.0f) * e.odd;
    const float y = above / (above + 2.0f * (e.even - e.odd));
    return x < 0.0f ? -y : y;
}
