#include <stddef.h>
#include "activation_sigmoid.c"
#include "activation_tanh.c"
#include "all_finite.c"
#include "out_of_line.c"

/* gates is in blocks i, f, g, o. Returns 0 if it is not finite, which the activations would hide. */
OUT_OF_LINE
static int lstm_cell(float *next_hidden, float *next_cell, const float *cell, const float *gates, size_t units)
{
    if (!all_finite(gates, 4 * units)) return 0;
    for (size_t i = 0; i < units; i++) {
        const float kept = activation_sigmoid(gates[units + i]) * cell[i];
        next_cell[i] = kept + activation_sigmoid(gates[i]) * activation_tanh(gates[2 * units + i]);
        next_hidden[i] = activation_sigmoid(gates[3 * units + i]) * activation_tanh(next_cell[i]);
    }
    return 1;
}
