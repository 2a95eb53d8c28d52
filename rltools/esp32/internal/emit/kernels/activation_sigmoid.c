#include <math.h>
#include "exp_ratio.c"

static inline float activation_sigmoid(float x)
{
    if (fabsf(x) > 80.0f) {
        if (x < 0.0f) return 0.0f;
        x = 80.0f;
    }
    const struct exp_ratio e = exp_ratio(x);
    const float above = e.scale * (e.even + e.odd);
    return above / (above + (e.even - e.odd));
}
