#include <math.h>

/* max(x, 0) + ln(1 + e), through ln(1 + e) = 2 atanh(t), as some libraries' log1pf uses 64-bit floats. */
static float activation_softplus(float x)
{
    if (x < -80.0f) return 0.0f;
    if (x > 20.0f) return x;
    const float e = expf(-fabsf(x)), t = e / (2.0f + e), z = t * t;
    const float tail = 1.0f / 7 + z * (1.0f / 9 + z * (1.0f / 11 + z * (1.0f / 13)));
    return (x > 0.0f ? x : 0.0f) + 2.0f * t * (1.0f + z * (1.0f / 3 + z * (1.0f / 5 + z * tail)));
}
