#include "fixed_cell.c"
#include "fixed_gates.c"
#include "fixed_pack.c"
#include "fixed_sums.c"
#include "fixed_tanh.c"
#include "fixed_times.c"
#include "fixed_unpack.c"
#include "out_of_line.c"

/* The gates are in blocks i, f, g, o. Each next part may be the present one. Returns 0 at a cell that is out of range. */
OUT_OF_LINE
static int fixed_lstm(float *next_h, float *next_c, const float *h, const float *c, const float *x,
                      const struct fixed_cell *cell, int32_t *sums, int16_t *q)
{
    const size_t units = cell->hidden->inputs;
    struct fixed_gates a = {sums, cell->input->rows, 0}, b = {sums + 4 * units, cell->hidden->rows, 0};
    a.top = fixed_sums(sums, q, x, cell->input);
    b.top = fixed_sums(sums + 4 * units, q, h, cell->hidden);
    for (size_t i = 0; i < 4 * units; i++) {
        const struct fixed_number argument = fixed_both(&a, &b, i);
        sums[i] = i - 2 * units < units ? fixed_tanh(argument, &cell->tail).value : fixed_gate(argument, &cell->tail);
    }
    for (size_t i = 0; i < units; i++) {
        const struct fixed_number candidate = {sums[2 * units + i], 127};
        const struct fixed_number sum = fixed_plus(fixed_times(fixed_unpack(c + i), sums[units + i]), fixed_times(candidate, sums[i]));
        if (!fixed_pack(next_c + i, sum)) return 0;
        (void)fixed_pack(next_h + i, fixed_times(fixed_tanh(sum, &cell->tail), sums[3 * units + i]));
    }
    return 1;
}
