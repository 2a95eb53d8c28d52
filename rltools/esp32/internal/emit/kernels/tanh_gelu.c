#include "activation_sigmoid.c"
#include "clamp.c"

/* Uses (1 + tanh u) / 2 = sigmoid(2u), which does not cancel for negative u. */
static float tanh_gelu(float x, float a)
{
    const float c = clamp(x, 20.0f);
    return x * activation_sigmoid(2.0f * a * c * (1.0f + 0.044715f * c * c));
}
