#include <stdint.h>

static inline uint32_t fixed_bits(const float *x)
{
    union { float value; uint32_t bits; } word;
    word.value = *x;
    return word.bits;
}
