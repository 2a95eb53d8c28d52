#include <stdint.h>
#include "bits_of.c"

/* The mask is read as volatile, so that -ffast-math cannot recognise this test and drop it. */
static inline int is_finite(const float *x)
{
    static const uint32_t exponent = 0x7f800000u;
    return (~bits_of(x) & *(const volatile uint32_t *)&exponent) != 0;
}
