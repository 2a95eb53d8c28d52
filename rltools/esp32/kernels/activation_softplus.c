#include <math.h>

static float activation_softplus(float x)
{
    if (x < -80.0f) return 0.0f;
    if (x > 20.0f) return x;
    return log1pf(expf(x));
}
