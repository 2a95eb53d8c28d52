#include <stddef.h>
#include <stdint.h>
#include "exponent_mask.c"
#include "out_of_line.c"

static inline int has_exponent(float x, uint32_t exponent)
{
    union { float value; uint32_t bits; } word;
    word.value = x;
    return (word.bits & exponent) == exponent;
}

/*
 * a and c are the projections of the input and of the state h, each in blocks r, z, n.
 * Returns 0 if their sum is not finite, which the gates would hide.
 */
OUT_OF_LINE
static int gru_cell(float *next, const float *h, const float *a, const float *c, size_t units,
                    float (*gate)(float), float (*candidate)(float))
{
    const uint32_t infinite = exponent_mask();
    for (const float *const end = h + units; h != end; next++, h++, a++, c++) {
        const float reset = a[0] + c[0];
        if (has_exponent(reset, infinite)) return 0;
        const float r = gate(reset);
        if (has_exponent(a[2 * units] + c[2 * units], infinite)) return 0;
        const float n = candidate(a[2 * units] + r * c[2 * units]), update = a[units] + c[units];
        if (has_exponent(update, infinite)) return 0;
        const float z = gate(update);
        *next = (1.0f - z) * n + z * *h;
    }
    return 1;
}
