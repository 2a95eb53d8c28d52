#include "fixed_high.c"
#include "fixed_number.c"
#include "fixed_settle.c"

/* A table has four coefficients for each quarter of a unit, around its middle. x has 27 fractional bits. */
static inline int32_t fixed_cubic(const int32_t *c, uint32_t x)
{
    int32_t t = (int32_t)((x << 7) ^ FIXED_SIGN);
    FIXED_SETTLE(t);
    return c[0] + fixed_high(c[1] + fixed_high(c[2] + fixed_high(c[3], t), t), t);
}
