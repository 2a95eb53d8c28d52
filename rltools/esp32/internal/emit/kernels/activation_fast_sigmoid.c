#include "activation_fast_tanh.c"

static float activation_fast_sigmoid(float x)
{
    return 0.5f + 0.5f * activation_fast_tanh(0.5f * x);
}
