#include <stddef.h>

/* y may be x. */
static void copy(float *y, const float *x, size_t count)
{
    for (size_t i = 0; i < count; i++) y[i] = x[i];
}
