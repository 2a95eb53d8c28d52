#include <math.h>

static float activation_tanh(float x)
{
    return tanhf(x);
}
