#include <stddef.h>
#include "fixed_bits.c"

/* Returns the largest of largest and the bits of each x, with its sign shifted out. */
static inline uint32_t fixed_largest(uint32_t largest, const float *x, size_t count)
{
    const float *const end = x + count;
    if (count % 2 != 0) {
        const uint32_t a = fixed_bits(x++) << 1;
        if (a > largest) largest = a;
    }
    for (; x != end; x += 2) {
        const uint32_t a = fixed_bits(x) << 1, b = fixed_bits(x + 1) << 1;
        if (a > largest) largest = a;
        if (b > largest) largest = b;
    }
    return largest;
}
