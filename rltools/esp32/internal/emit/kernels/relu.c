#include <stddef.h>
#include <stdint.h>
#include "exponent_mask.c"

/* Works on the bits, which avoids a comparison of floats. */
static inline int rectify(float *y, uint32_t exponent)
{
    union { float value; uint32_t bits; } word;
    word.value = *y;
    if (word.bits < exponent) return 1; /* finite and not negative */
    *y = 0.0f;
    return (word.bits & exponent) != exponent;
}

/* Returns 0 for a value that is not finite, which a zero would hide. */
static int relu(float *y, size_t count)
{
    const uint32_t e = exponent_mask();
    for (size_t fours = count / 4; fours > 0; fours--, y += 4) {
        if (!rectify(y, e) || !rectify(y + 1, e) || !rectify(y + 2, e) || !rectify(y + 3, e)) return 0;
    }
    for (size_t i = 0; i < count % 4; i++) {
        if (!rectify(y + i, e)) return 0;
    }
    return 1;
}
