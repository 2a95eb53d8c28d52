#include <stddef.h>
#include "is_finite.c"
#include "out_of_line.c"

/* Compares count elements of x that are stride apart. */
OUT_OF_LINE
static int all_close(const float *x, size_t stride, const float *expected, const float *tolerance, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const float difference = x[i * stride] - expected[i];
        if (!is_finite(&difference) || difference > tolerance[i] || difference < -tolerance[i]) return 0;
    }
    return 1;
}
