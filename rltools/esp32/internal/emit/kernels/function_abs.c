#include <math.h>

static int function_abs(float *y, float x)
{
    *y = fabsf(x);
    return 1;
}
