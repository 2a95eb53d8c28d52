#include "turned_sine.c"

static int function_sin(float *y, float x)
{
    *y = turned_sine(x, 0);
    return 1;
}
