#include <stddef.h>
#include "first_largest.c"

/* x must be finite. */
static void reduce_largest(float *y, const float *x, size_t count)
{
    *y = x[first_largest(x, count)];
}
