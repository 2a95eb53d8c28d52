#include <stddef.h>
#include "is_finite.c"
#include "out_of_line.c"

/* y may be x. Returns 0 for a value that is not finite, or that f refuses as outside its domain. */
OUT_OF_LINE
static int apply_function(float *y, const float *x, size_t count, int (*f)(float *, float))
{
    for (size_t i = 0; i < count; i++) {
        if (!is_finite(x + i) || !f(y + i, x[i]) || !is_finite(y + i)) return 0;
    }
    return 1;
}
