#include <stddef.h>
#include "sum_of.c"

static void reduce_mean(float *y, const float *x, size_t count)
{
    *y = sum_of(x, count, 0) / (float)count;
}
