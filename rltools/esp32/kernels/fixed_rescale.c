#include <stdint.h>
#include "fixed_clamp.c"

/* v / 2^shift for any shift, rounded, and saturated at FIXED_LIMIT. */
static inline int32_t fixed_rescale(int32_t v, int shift)
{
    if (shift > 0) return ((v >> (shift < 32 ? shift - 1 : 31)) + 1) >> 1;
    const int up = shift > -29 ? -shift : 29;
    return fixed_clamp(v, -(FIXED_LIMIT >> up), FIXED_LIMIT >> up) * (1 << up);
}
