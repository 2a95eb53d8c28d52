#include <stddef.h>
#include "fixed_bits.c"
#include "fixed_number.c"

/* The least shared exponent, far enough above that of zero for zero to round to nothing. */
#define FIXED_LEAST 32

/* Rounds a float to 15 bits, counted from the exponent field top - 16. */
static inline int16_t fixed_rounded(uint32_t bits, uint32_t top)
{
    const uint32_t shift = top - (bits << 1 >> 24);
    if (shift > 31) return 0;
    const int32_t size = (int32_t)((((bits << 8 | FIXED_SIGN) >> shift) + 1) >> 1);
    return (int16_t)(bits & FIXED_SIGN ? -size : size);
}

/* Writes x as int16 times one power of two, and returns the exponent field of the largest. */
static inline int32_t fixed_narrow(int16_t *q, const float *x, size_t count)
{
    const float *const end = x + count, *at = x;
    uint32_t largest = (uint32_t)FIXED_LEAST << 24;
    if (count % 2 != 0) {
        const uint32_t a = fixed_bits(at++) << 1;
        if (a > largest) largest = a;
    }
    for (; at != end; at += 2) {
        const uint32_t a = fixed_bits(at) << 1, b = fixed_bits(at + 1) << 1;
        if (a > largest) largest = a;
        if (b > largest) largest = b;
    }
    const uint32_t top = (largest + 0x200) >> 24; /* once it is rounded */
    if (count % 2 != 0) *q++ = fixed_rounded(fixed_bits(x++), top + 16);
    for (; x != end; x += 2, q += 2) {
        q[0] = fixed_rounded(fixed_bits(x), top + 16);
        q[1] = fixed_rounded(fixed_bits(x + 1), top + 16);
    }
    return (int32_t)top;
}
