#include <stddef.h>
#include "clamp.c"
#include "is_finite.c"

/* Keeps y within the limit. Returns 0 for a value that is not finite, which clipping would hide. */
static int clip(float *y, size_t count, float limit)
{
    for (size_t i = 0; i < count; i++) {
        if (!is_finite(y + i)) return 0;
        y[i] = clamp(y[i], limit);
    }
    return 1;
}
