#include <stddef.h>
#include "is_finite.c"
#include "out_of_line.c"

/* Applies f in place. Returns 0 for a value that is not finite, which f could hide. */
OUT_OF_LINE
static int activate(float *y, size_t count, float (*f)(float))
{
    for (size_t i = 0; i < count; i++) {
        if (!is_finite(y + i)) return 0;
        y[i] = f(y[i]);
    }
    return 1;
}
