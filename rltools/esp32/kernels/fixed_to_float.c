#include <stddef.h>
#include <stdint.h>
#include "fixed_float_of.c"
#include "out_of_line.c"

OUT_OF_LINE
static void fixed_to_float(float *y, const int16_t *x, const int8_t *exponents, size_t positions, size_t features)
{
    for (; positions > 0; positions--, y += features, x += features) {
        for (size_t i = 0; i < features; i++) y[i] = fixed_float_of(x[i], exponents[i]);
    }
}
