#include <stddef.h>
#include <stdint.h>
#include "bits_of.c"
#include "fixed_rescale.c"
#include "out_of_line.c"

/*
 * y = x / 2^exponent - centre, rounded and saturated, for finite x. centres may be NULL.
 * It works on the bits, since float arithmetic is a library call on a chip without an FPU.
 */
OUT_OF_LINE
static void fixed_from_float(int16_t *y, const float *x, const int8_t *exponents, const int32_t *centres,
                             size_t positions, size_t features)
{
    for (; positions > 0; positions--, y += features, x += features) {
        for (size_t i = 0; i < features; i++) {
            const uint32_t bits = bits_of(x + i);
            const int32_t significand = (int32_t)((bits & 0x7fffffu) | 0x800000u);
            const int32_t magnitude = fixed_rescale(significand, exponents[i] + 150 - (int)((bits >> 23) & 0xffu));
            const int32_t v = (bits >> 31 ? -magnitude : magnitude) - (centres != NULL ? centres[i] : 0);
            y[i] = (int16_t)fixed_clamp(v, -INT16_MAX, INT16_MAX);
        }
    }
}
