#include "clamp.c"

/* Rounding can overshoot just inside the first clamp, hence the second. */
static float activation_fast_tanh(float x)
{
    const float c = clamp(x, 3.0f);
    return clamp(c * (27.0f + c * c) / (27.0f + 9.0f * c * c), 1.0f);
}
