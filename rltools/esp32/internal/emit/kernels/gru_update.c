#include <stddef.h>
#include "activation_sigmoid.c"
#include "activation_tanh.c"
#include "is_finite.c"
#include "out_of_line.c"

/* Follows gru_gate_state(). c is the projection of the gated state, for block n. Returns 0 if n's sum is not finite. */
OUT_OF_LINE
static int gru_update(float *next, const float *gates, const float *c, const float *h, size_t units)
{
    for (size_t i = 0; i < units; i++) {
        const float z = activation_sigmoid(gates[units + i]), sum = gates[2 * units + i] + c[i];
        if (!is_finite(&sum)) return 0;
        next[i] = (1.0f - z) * activation_tanh(sum) + z * h[i];
    }
    return 1;
}
