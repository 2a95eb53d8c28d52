#include <math.h>
#include <stddef.h>
#include "is_finite.c"
#include "out_of_line.c"

/* y may be a or b. Returns 0 for a value that is not finite, which atan2f could hide. */
OUT_OF_LINE
static int angles(float *y, const float *a, const float *b, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!is_finite(a + i) || !is_finite(b + i)) return 0;
        y[i] = atan2f(a[i], b[i]);
    }
    return 1;
}
