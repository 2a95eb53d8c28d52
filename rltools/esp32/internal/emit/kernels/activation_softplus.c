#include <math.h>
#include "exp_ratio.c"

/* max(x, 0) + ln(1 + e) for e = e^-|x|, through ln(1 + e) = 2 atanh(t). Some libraries' log1pf uses 64-bit floats. */
static float activation_softplus(float x)
{
    if (x < -80.0f) return 0.0f;
    if (x > 20.0f) return x;
    const struct exp_ratio e = exp_ratio(-fabsf(x));
    const float above = e.scale * (e.even + e.odd), t = above / (above + 2.0f * (e.even - e.odd)), z = t * t;
    const float tail = 1.0f / 7 + z * (1.0f / 9 + z * (1.0f / 11 + z * (1.0f / 13)));
    return (x > 0.0f ? x : 0.0f) + 2.0f * t * (1.0f + z * (1.0f / 3 + z * (1.0f / 5 + z * tail)));
}
