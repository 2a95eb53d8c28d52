#include <stdint.h>

/* volatile makes this a real load, of a value about which the optimiser knows nothing. */
static inline uint32_t bits_of(const volatile float *x)
{
    union { float value; uint32_t bits; } word;
    word.value = *x;
    return word.bits;
}
