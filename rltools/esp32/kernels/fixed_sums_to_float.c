#include <stddef.h>
#include <stdint.h>
#include "fixed_float_of.c"
#include "out_of_line.c"

OUT_OF_LINE
static void fixed_sums_to_float(float *y, const int32_t *x, const int8_t *exponents, size_t count)
{
    for (size_t i = 0; i < count; i++) y[i] = fixed_float_of(x[i], exponents[i]);
}
