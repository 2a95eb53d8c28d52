#include "activation_sigmoid.c"

static float activation_silu(float x)
{
    return x * activation_sigmoid(x);
}
