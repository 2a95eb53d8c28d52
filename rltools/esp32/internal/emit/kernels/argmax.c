#include <stddef.h>
#include "all_finite.c"
#include "first_largest.c"
#include "out_of_line.c"

/* Returns 0 for a value that is not finite, which an index would hide. */
OUT_OF_LINE
static int argmax(float *y, const float *x, size_t count)
{
    if (!all_finite(x, count)) return 0;
    *y = (float)first_largest(x, count);
    return 1;
}
