#include <stdint.h>

/* x >> bits, for any bits that are not negative. */
static inline int32_t fixed_lower(int32_t x, int32_t bits)
{
    return x >> (bits < 31 ? bits : 31);
}
