#include <stdint.h>

/* volatile hides the value from the optimiser, which under -ffast-math assumes that it is finite. */
static inline uint32_t bits_of(const volatile float *x)
{
    volatile union { float value; uint32_t bits; } word;
    word.value = *x;
    return word.bits;
}
