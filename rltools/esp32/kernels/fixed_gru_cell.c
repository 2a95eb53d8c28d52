#include <stddef.h>
#include <stdint.h>
#include "fixed_gate.c"
#include "fixed_rescale.c"
#include "out_of_line.c"

/*
 * a and c are the projections of the input and of the state h, each in blocks r, z, n.
 * The state has the exponent -27: in int16, one that moves slowly would stick.
 */
OUT_OF_LINE
static void fixed_gru_cell(int32_t *next, const int32_t *h, const int32_t *a, const int32_t *c, size_t units,
                           const int32_t *table, int32_t last)
{
    for (size_t i = 0; i < units; i++) {
        const int32_t r = fixed_gate(a[i] + c[i], table, last);
        const int32_t z = fixed_gate(a[units + i] + c[units + i], table, last);
        const int32_t candidate = fixed_curve(a[2 * units + i] + fixed_multiply(c[2 * units + i], r), table, last);
        const int32_t n = fixed_rescale(candidate, 30 - 27);
        next[i] = fixed_clamp(n + fixed_multiply(h[i] - n, z), -FIXED_LIMIT, FIXED_LIMIT);
    }
}
