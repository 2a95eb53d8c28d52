#include <stddef.h>
#include <stdint.h>
#include "fixed_rescale.c"
#include "out_of_line.c"

/* Brings sums to the exponent -20, which the tables take. They saturate at 512. */
OUT_OF_LINE
static void fixed_align(int32_t *y, const int8_t *shifts, size_t count)
{
    for (size_t i = 0; i < count; i++) y[i] = fixed_rescale(y[i], shifts[i]);
}
