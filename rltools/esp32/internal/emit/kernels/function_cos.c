#include "turned_sine.c"

static int function_cos(float *y, float x)
{
    *y = turned_sine(x, 1);
    return 1;
}
