#include <stdint.h>

/* v * 2^exponent, put together from bits. The exporter keeps exponents where that is a normal float. */
static inline float fixed_float_of(int32_t v, int exponent)
{
    union { uint32_t bits; float value; } word = {0};
    uint32_t magnitude = (uint32_t)(v < 0 ? -v : v);
    if (v == 0) return word.value;
    for (int shift = 16; shift > 0; shift /= 2) {
        if (magnitude >> (32 - shift) == 0) {
            magnitude <<= shift;
            exponent -= shift;
        }
    }
    /* The leading bit, and any carry from rounding, add to the exponent's field. */
    word.bits = ((uint32_t)v & 0x80000000u) | (((uint32_t)(exponent + 157) << 23) + (((magnitude >> 7) + 1) >> 1));
    return word.value;
}
