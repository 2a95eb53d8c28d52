#include <stddef.h>
#include "fixed_bits.c"
#include "fixed_round.c"

/* Writes x as int16 times one power of two, and returns the exponent field of the largest. */
static inline uint32_t fixed_narrow(int16_t *q, const float *x, size_t count)
{
    const float *const end = x + count / 2 * 2;
    const uint32_t last = fixed_bits(x + count - 1);
    uint32_t largest = last << 1 > FIXED_LEAST << 24 ? last << 1 : FIXED_LEAST << 24;
    for (const float *at = x; at != end; at += 2) {
        const uint32_t a = fixed_bits(at) << 1, b = fixed_bits(at + 1) << 1;
        if (a > largest) largest = a;
        if (b > largest) largest = b;
    }
    const uint32_t top = fixed_top(largest);
    q[count - 1] = (int16_t)fixed_round(last, top + 16);
    for (; x != end; x += 2, q += 2) {
        q[0] = (int16_t)fixed_round(fixed_bits(x), top + 16);
        q[1] = (int16_t)fixed_round(fixed_bits(x + 1), top + 16);
    }
    return top;
}
