#include "exp_ratio.c"

/* -m / (m + 1) for m = e^-x - 1, which no rounding takes below -1. */
static inline float activation_elu(float x)
{
    if (x > 0.0f) return x;
    if (x < -20.0f) return -1.0f;
    const struct exp_ratio e = exp_ratio(-x);
    const float above = (e.scale - 1.0f) * e.even + (e.scale + 1.0f) * e.odd;
    return above / ((e.odd - e.even) - above);
}
