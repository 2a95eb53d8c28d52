#include <math.h>

static float activation_gelu(float x)
{
    if (x < -12.0f) return 0.0f;
    if (x > 12.0f) return x;
    return 0.5f * x * erfcf(-0.707106781f * x);
}
