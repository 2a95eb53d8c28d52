#include <stddef.h>
#include "all_finite.c"
#include "out_of_line.c"

/*
 * a and c are the projections of the input and of the state h, each in blocks r, z, n.
 * Returns 0 if either is not finite, which the gates would hide.
 */
OUT_OF_LINE
static int gru_cell(float *next, const float *h, const float *a, const float *c, size_t units,
                    float (*gate)(float), float (*candidate)(float))
{
    if (!all_finite(a, 3 * units) || !all_finite(c, 3 * units)) return 0;
    for (size_t i = 0; i < units; i++) {
        const float r = gate(a[i] + c[i]);
        const float z = gate(a[units + i] + c[units + i]);
        const float n = candidate(a[2 * units + i] + r * c[2 * units + i]);
        next[i] = (1.0f - z) * n + z * h[i];
    }
    return 1;
}
