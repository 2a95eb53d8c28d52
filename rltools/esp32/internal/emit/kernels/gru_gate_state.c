#include <stddef.h>
#include "activation_sigmoid.c"
#include "all_finite.c"
#include "out_of_line.c"

/*
 * Adds the projection c of the state h to the blocks r and z of gates, and writes r * h.
 * Returns 0 if a sum is not finite, which the gates would hide.
 */
OUT_OF_LINE
static int gru_gate_state(float *gated, float *gates, const float *c, const float *h, size_t units)
{
    for (size_t i = 0; i < 2 * units; i++) gates[i] += c[i];
    if (!all_finite(gates, 2 * units)) return 0;
    for (size_t i = 0; i < units; i++) gated[i] = activation_sigmoid(gates[i]) * h[i];
    return 1;
}
