#include <stddef.h>
#include <stdint.h>
#include "fixed_rescale.c"
#include "out_of_line.c"

/* The shifts bring a and b to a common exponent. */
OUT_OF_LINE
static void fixed_add(int32_t *y, const int16_t *a, const int8_t *a_shifts, const int16_t *b, const int8_t *b_shifts,
                      size_t count)
{
    for (size_t i = 0; i < count; i++) y[i] = fixed_rescale(a[i], a_shifts[i]) + fixed_rescale(b[i], b_shifts[i]);
}
