#include <stdint.h>

/* It is read as volatile, so that -ffast-math cannot recognise a test for infinity and drop it. */
static inline uint32_t exponent_mask(void)
{
    static const uint32_t exponent = 0x7f800000u;
    return *(const volatile uint32_t *)&exponent;
}
