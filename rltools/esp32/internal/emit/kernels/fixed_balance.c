#include <stddef.h>
#include "fixed_bits.c"
#include "fixed_round.c"

/* The same as fixed_narrow, with each input shifted down by its column's bits. low is NULL or takes 15 more bits. */
static inline uint32_t fixed_balance(int16_t *q, int16_t *low, const float *x, const uint8_t *columns, size_t count)
{
    int32_t largest = FIXED_LEAST << 23;
    for (size_t i = 0; i < count; i++) {
        const int32_t size = (int32_t)(fixed_bits(x + i) & ~FIXED_SIGN) - ((int32_t)columns[i] << 23);
        if (size > largest) largest = size;
    }
    const uint32_t top = fixed_top((uint32_t)largest << 1);
    if (low == NULL) {
        for (size_t i = 0; i < count; i++) q[i] = (int16_t)fixed_round(fixed_bits(x + i), top + 16 + columns[i]);
        return top;
    }
    for (size_t i = 0; i < count; i++) {
        const uint32_t bits = fixed_bits(x + i), shift = top + 2 + columns[i] - (bits << 1 >> 24);
        const int32_t size = shift > 31 ? 0 : (int32_t)((bits << 8 | FIXED_SIGN) >> shift);
        const int32_t upper = (size + 0x4000) >> 15, lower = size - (upper << 15);
        q[i] = (int16_t)(bits & FIXED_SIGN ? -upper : upper);
        low[i] = (int16_t)(bits & FIXED_SIGN ? -lower : lower);
    }
    return top;
}
