#include <stddef.h>
#include "is_finite.c"

static int all_close(const float *x, const float *expected, const float *tolerance, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const float difference = x[i] - expected[i];
        if (!is_finite(&difference) || difference > tolerance[i] || difference < -tolerance[i]) return 0;
    }
    return 1;
}
