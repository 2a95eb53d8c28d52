#include <stddef.h>
#include "is_finite.c"
#include "out_of_line.c"

/* y may be a or b. Returns 0 for a quotient that is not finite, or for such a divisor, which a zero would hide. */
OUT_OF_LINE
static int divide(float *y, const float *a, const float *b, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!is_finite(b + i)) return 0;
        y[i] = a[i] / b[i];
        if (!is_finite(y + i)) return 0;
    }
    return 1;
}
