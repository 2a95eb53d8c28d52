#include "activation_softplus.c"
#include "activation_tanh.c"

static float activation_mish(float x)
{
    return x * activation_tanh(activation_softplus(x));
}
