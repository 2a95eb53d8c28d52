#include "fixed_cell.c"
#include "fixed_gates.c"
#include "fixed_pack.c"
#include "fixed_sums.c"
#include "fixed_tanh.c"
#include "fixed_times.c"
#include "fixed_unpack.c"
#include "out_of_line.c"

/*
 * The cell's hidden matrix has the blocks r and z, and candidate has n, which multiplies r * h. next may be h.
 * Returns 0 for an input or a state that is out of range.
 */
OUT_OF_LINE
static int fixed_gru_reset_before(float *next, const float *h, const float *x, const struct fixed_cell *cell,
                                  const struct fixed_matrix *candidate, float *gated, int32_t *sums, int16_t *q)
{
    const size_t units = cell->hidden->inputs;
    struct fixed_gates a = {sums, cell->input->rows, 0}, c = {sums + 3 * units, cell->hidden->rows, 0};
    struct fixed_gates recalled = {sums + 5 * units, candidate->rows, 0};
    a.top = fixed_sums(sums, q, x, cell->input);
    if (a.top > cell->input->most_top) return 0;
    c.top = fixed_sums(sums + 3 * units, q, h, cell->hidden);
    for (size_t i = 0; i < 2 * units; i++) sums[i] = fixed_gate(fixed_both(&a, &c, i), &cell->tail);
    for (size_t i = 0; i < units; i++) {
        if (!fixed_pack(gated + i, fixed_times(fixed_unpack(h + i), sums[i]))) return 0;
    }
    recalled.top = fixed_sums(sums + 5 * units, q, gated, candidate);
    for (size_t i = 0; i < units; i++) {
        const int32_t z = sums[units + i];
        const struct fixed_number n = fixed_tanh(fixed_plus(fixed_argument(&a, 2 * units + i), fixed_argument(&recalled, i)), &cell->tail);
        if (!fixed_pack(next + i, fixed_plus(fixed_times(fixed_unpack(h + i), z), fixed_times(n, FIXED_ONE - z)))) return 0;
    }
    return 1;
}
