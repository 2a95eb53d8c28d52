#include "fixed_bits.c"
#include "fixed_number.c"

/* An integer that sorts as a finite float does. */
static inline int32_t fixed_order(const float *x)
{
    const uint32_t bits = fixed_bits(x);
    return bits & FIXED_SIGN ? -(int32_t)(bits & ~FIXED_SIGN) : (int32_t)bits;
}
