#include <stddef.h>
#include <stdint.h>
#include "fixed_gate.c"
#include "fixed_rescale.c"
#include "out_of_line.c"

/*
 * a and c are the projections of the input and of the hidden state, each in blocks i, f, g, o.
 * The hidden state has the exponent -27. The cell has -20, and saturates at 512.
 */
OUT_OF_LINE
static void fixed_lstm_cell(int32_t *next, int32_t *next_cell, const int32_t *cell, const int32_t *a, const int32_t *c,
                            size_t units, const int32_t *table, int32_t last)
{
    for (size_t i = 0; i < units; i++) {
        const int32_t enter = fixed_gate(a[i] + c[i], table, last);
        const int32_t keep = fixed_gate(a[units + i] + c[units + i], table, last);
        const int32_t candidate = fixed_curve(a[2 * units + i] + c[2 * units + i], table, last);
        const int32_t show = fixed_gate(a[3 * units + i] + c[3 * units + i], table, last);
        const int32_t added = fixed_rescale(fixed_multiply(candidate, enter), 30 - 20);
        next_cell[i] = fixed_clamp(fixed_multiply(cell[i], keep) + added, -FIXED_LIMIT, FIXED_LIMIT);
        next[i] = fixed_rescale(fixed_multiply(fixed_curve(next_cell[i], table, last), show), 30 - 27);
    }
}
