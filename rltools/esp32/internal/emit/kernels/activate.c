#include <stddef.h>
#include "is_finite.c"

/* Applies f in place. Returns 0 at a value that is not finite, which f could hide. */
static inline int activate(float *y, size_t count, float (*f)(float))
{
    for (size_t i = 0; i < count; i++) {
        if (!is_finite(y + i)) return 0;
        y[i] = f(y[i]);
    }
    return 1;
}
