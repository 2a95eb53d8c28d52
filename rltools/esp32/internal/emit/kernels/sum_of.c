#include <stddef.h>
#include "out_of_line.c"

/* Adds up x or its squares, in parts, so that small terms still count. */
OUT_OF_LINE
static float sum_of(const float *x, size_t count, int squares)
{
    float total = 0.0f;
    for (size_t i = 0; i < count;) {
        float sum = 0.0f;
        for (const size_t stop = count - i > 128 ? i + 128 : count; i < stop; i++) sum += squares ? x[i] * x[i] : x[i];
        total += sum;
    }
    return total;
}
