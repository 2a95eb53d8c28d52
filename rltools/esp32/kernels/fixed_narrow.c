#include <stddef.h>
#include <stdint.h>
#include "fixed_rescale.c"
#include "out_of_line.c"

/* Rounds to int16 and saturates. A low of 0 makes this a ReLU too. */
OUT_OF_LINE
static void fixed_narrow(int16_t *y, const int32_t *x, const int8_t *shifts, size_t count, int32_t low)
{
    for (size_t i = 0; i < count; i++) y[i] = (int16_t)fixed_clamp(fixed_rescale(x[i], shifts[i]), low, INT16_MAX);
}
