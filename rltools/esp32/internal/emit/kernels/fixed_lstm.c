#include "fixed_cell.c"
#include "fixed_gates.c"
#include "fixed_pack.c"
#include "fixed_sums.c"
#include "fixed_tanh.c"
#include "fixed_times.c"
#include "fixed_unpack.c"
#include "out_of_line.c"

/* sigmoid(forget) * c + added. A gate near 1 keeps c for so long that any bias in its rounding would add up. */
static inline struct fixed_number fixed_remember(struct fixed_number c, struct fixed_number forget, struct fixed_number added,
                                                 const struct fixed_tail *tail)
{
    const uint32_t at = fixed_position(forget);
    if (forget.value < 0 || at < FIXED_FAR) return fixed_plus(fixed_times(c, fixed_gate(forget, tail)), added);
    const struct fixed_number lost = {-fixed_high(c.value, fixed_distance(at, tail)), c.exponent - 8};
    struct fixed_number sum = fixed_plus(c, fixed_plus(lost, added));
    sum.value += sum.value < 0; /* cut towards zero, so that fixed_pack() rounds evenly */
    return sum;
}

/* The gates are in blocks i, f, g, o. */
OUT_OF_LINE
static int fixed_lstm_units(float *next_h, float *next_c, const float *c, const struct fixed_gates *a,
                            const struct fixed_gates *b, const struct fixed_tail *tail, size_t units)
{
    for (size_t i = 0; i < units; i++) {
        const struct fixed_number candidate = fixed_tanh(fixed_both(a, b, 2 * units + i), tail);
        const struct fixed_number added = fixed_times(candidate, fixed_gate(fixed_both(a, b, i), tail));
        const struct fixed_number sum = fixed_remember(fixed_unpack(c + i), fixed_both(a, b, units + i), added, tail);
        const int32_t output = fixed_gate(fixed_both(a, b, 3 * units + i), tail);
        if (!fixed_pack(next_c + i, sum)) return 0;
        (void)fixed_pack(next_h + i, fixed_times(fixed_tanh(sum, tail), output));
    }
    return 1;
}

/* next_h may be h, and next_c may be c. Returns 0 for an input or a cell that is out of range. */
OUT_OF_LINE
static int fixed_lstm(float *next_h, float *next_c, const float *h, const float *c, const float *x,
                      const struct fixed_cell *cell, int32_t *sums, int16_t *q)
{
    const size_t units = cell->hidden->inputs;
    struct fixed_gates a = {sums, cell->input->rows, 0}, b = {sums + 4 * units, cell->hidden->rows, 0};
    a.top = fixed_sums(sums, q, x, cell->input);
    if (a.top > cell->input->most_top) return 0;
    b.top = fixed_sums(sums + 4 * units, q, h, cell->hidden);
    return fixed_lstm_units(next_h, next_c, c, &a, &b, &cell->tail, units);
}
