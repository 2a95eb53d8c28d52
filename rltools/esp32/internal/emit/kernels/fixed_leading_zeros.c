#include <stdint.h>

/* For 0 < x < 2^31. Without the instruction, the builtin would call a slower routine. */
static inline int32_t fixed_leading_zeros(uint32_t x)
{
#if defined(__GNUC__) && (defined(__ARM_FEATURE_CLZ) || defined(__riscv_zbb))
    return __builtin_clz(x);
#else
    static const uint8_t of_byte[128] = {
        8, 7, 6, 6, 5, 5, 5, 5, 4, 4, 4, 4, 4, 4, 4, 4, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3,
        2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2,
        1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
        1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
    };
    if (x >> 24 != 0) return of_byte[x >> 24];
    if (x >> 17 != 0) return of_byte[x >> 17] + 7;
    if (x >> 10 != 0) return of_byte[x >> 10] + 14;
    return x >> 3 != 0 ? of_byte[x >> 3] + 21 : of_byte[x] + 24;
#endif
}
