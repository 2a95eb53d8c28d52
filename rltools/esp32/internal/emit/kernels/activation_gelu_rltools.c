#include "tanh_gelu.c"

static float activation_gelu_rltools(float x)
{
    return tanh_gelu(x, 0.398942280f); /* 1 / sqrt(2 pi) */
}
