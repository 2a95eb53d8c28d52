#include <math.h>
#include <stddef.h>
#include "sum_of.c"

static void reduce_length(float *y, const float *x, size_t count)
{
    *y = sqrtf(sum_of(x, count, 1));
}
