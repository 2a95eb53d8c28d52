#include <stddef.h>

static void broadcast(float *y, const float *x, size_t count)
{
    for (size_t i = 0; i < count; i++) y[i] = *x;
}
