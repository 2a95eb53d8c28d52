#include <stdint.h>

/*
 * An integer q with the exponent e stands for q * 2^e. Values between layers are int16. Within a
 * layer they are int32 and at most FIXED_ONE in size, so that two within FIXED_LIMIT can be added.
 */
enum { FIXED_ONE = 1 << 30, FIXED_LIMIT = 1 << 29 };

/* C leaves this to the compiler, so fail to compile where it does not hold. */
typedef char fixed_shift_keeps_the_sign[(-3 >> 1) == -2 ? 1 : -1];

static inline int32_t fixed_clamp(int32_t v, int32_t low, int32_t high)
{
    return v < low ? low : v > high ? high : v;
}
