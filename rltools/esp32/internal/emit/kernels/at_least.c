#include <stddef.h>
#include "is_finite.c"

/* Works in place. Returns 0 for a value that is not finite, which the bound could hide. */
static int at_least(float *y, size_t count, float bound)
{
    for (size_t i = 0; i < count; i++) {
        if (!is_finite(y + i)) return 0;
        if (y[i] < bound) y[i] = bound;
    }
    return 1;
}
