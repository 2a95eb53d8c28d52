#include "fixed_bits.c"
#include "fixed_number.c"

/* x is finite. A subnormal counts as zero. */
static inline struct fixed_number fixed_unpack(const float *x)
{
    const uint32_t bits = fixed_bits(x), field = bits << 1 >> 24;
    const int32_t size = field == 0 ? 0 : (int32_t)((bits << 8 | FIXED_SIGN) >> 1);
    const struct fixed_number number = {bits & FIXED_SIGN ? -size : size, (int32_t)field};
    return number;
}
