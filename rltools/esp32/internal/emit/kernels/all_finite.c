#include <stddef.h>
#include <stdint.h>
#include "bits_of.c"
#include "exponent_mask.c"

static int all_finite(const float *x, size_t count)
{
    const uint32_t exponent = exponent_mask();
    for (size_t i = 0; i < count; i++) {
        if ((bits_of(x + i) & exponent) == exponent) return 0;
    }
    return 1;
}
