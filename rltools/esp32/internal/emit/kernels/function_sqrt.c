#include <math.h>

static int function_sqrt(float *y, float x)
{
    if (x < 0.0f) return 0;
    *y = sqrtf(x);
    return 1;
}
