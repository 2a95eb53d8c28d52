#include "tanh_gelu.c"

static float activation_gelu_tanh(float x)
{
    return tanh_gelu(x, 0.797884561f); /* sqrt(2 / pi) */
}
