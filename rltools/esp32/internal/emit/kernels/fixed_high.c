#include <stdint.h>

static inline int32_t fixed_high(int32_t a, int32_t b)
{
    return (int32_t)((int64_t)a * b >> 32);
}
