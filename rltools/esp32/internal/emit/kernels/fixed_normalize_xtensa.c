#include <stdint.h>

static inline uint32_t fixed_normalize(uint32_t x, int32_t *exponent)
{
    int32_t zeros;
    __asm__("nsau %0, %1" : "=r"(zeros) : "r"(x));
    *exponent -= zeros;
    return x << zeros;
}
