#include <stdint.h>

static inline void fixed_store(float *y, uint32_t bits)
{
    union { float value; uint32_t bits; } word;
    word.bits = bits;
    *y = word.value;
}
