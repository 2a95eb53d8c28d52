#include <stddef.h>
#include "fixed_bits.c"
#include "fixed_round.c"

/* Like fixed_largest(), with each input shifted down by its column's bits. */
static inline uint32_t fixed_balanced_largest(uint32_t largest, const float *x, const uint8_t *columns, size_t count)
{
    int32_t most = (int32_t)(largest >> 1);
    for (size_t i = 0; i < count; i++) {
        const int32_t size = (int32_t)(fixed_bits(x + i) & ~FIXED_SIGN) - ((int32_t)columns[i] << 23);
        if (size > most) most = size;
    }
    return (uint32_t)most << 1;
}

/* Like fixed_narrow(), with the same shifts. */
static inline void fixed_balance(int16_t *q, const float *x, const uint8_t *columns, size_t count, uint32_t top)
{
    for (size_t i = 0; i < count; i++) q[i] = (int16_t)fixed_round(fixed_bits(x + i), top + 16 + columns[i]);
}
