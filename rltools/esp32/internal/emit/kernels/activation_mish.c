#include <math.h>
#include "activation_softplus.c"

static float activation_mish(float x)
{
    return x * tanhf(activation_softplus(x));
}
