#include <stddef.h>
#include "fixed_bits.c"
#include "fixed_round.c"

/* Rounds x to int16. top is the exponent field of the largest input. */
static inline void fixed_narrow(int16_t *q, const float *x, size_t count, uint32_t top)
{
    const float *const end = x + count;
    if (count % 2 != 0) *q++ = (int16_t)fixed_round(fixed_bits(x++), top + 16);
    for (; x != end; x += 2, q += 2) {
        q[0] = (int16_t)fixed_round(fixed_bits(x), top + 16);
        q[1] = (int16_t)fixed_round(fixed_bits(x + 1), top + 16);
    }
}
