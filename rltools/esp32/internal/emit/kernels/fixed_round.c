#include "fixed_likely.c"
#include "fixed_number.c"
#include "fixed_settle.c"

/* The least shared exponent, far enough above that of zero for zero to round to nothing. */
#define FIXED_LEAST 32u

/* Returns the exponent field that a float has once it is rounded to 15 bits. Its sign has been shifted out. */
static inline uint32_t fixed_top(uint32_t largest)
{
    return (largest + 0x200) >> 24;
}

/* Rounds a float to 15 bits, counted from the exponent field top - 16. Halves go away from zero. */
static inline int32_t fixed_round(uint32_t bits, uint32_t top)
{
    const uint32_t shift = top - (uint32_t)((int32_t)bits >> 23); /* a minus sign adds 256 */
    int32_t value = 0;
    if (FIXED_LIKELY(shift < 32)) value = (int32_t)((((bits << 8 | FIXED_SIGN) >> shift) + 1) >> 1);
    else if (bits & FIXED_SIGN && shift < 256 + 32) value = -(int32_t)((bits << 8 | FIXED_SIGN) >> shift % 32) >> 1;
    FIXED_SETTLE(value);
    return value;
}
