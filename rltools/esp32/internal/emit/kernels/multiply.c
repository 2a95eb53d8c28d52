#include <stddef.h>
#include "out_of_line.c"

/* y may be a or b. */
OUT_OF_LINE
static void multiply(float *y, const float *a, const float *b, size_t count)
{
    for (size_t i = 0; i < count; i++) y[i] = a[i] * b[i];
}
