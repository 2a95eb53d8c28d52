#include <math.h>
#include <stddef.h>
#include "all_finite.c"
#include "first_largest.c"
#include "out_of_line.c"

/* y may be x. Returns 0 for a value that is not finite, which could be mistaken for a probability of 0. */
OUT_OF_LINE
static int softmax(float *y, const float *x, size_t count)
{
    if (!all_finite(x, count)) return 0;
    const float largest = x[first_largest(x, count)];
    float total = 0.0f;
    for (size_t i = 0; i < count;) {
        float sum = 0.0f; /* of a part, so that small terms still count */
        for (const size_t stop = count - i > 128 ? i + 128 : count; i < stop; i++) {
            y[i] = x[i] < largest - 80.0f ? 0.0f : expf(x[i] - largest); /* expf must not underflow */
            sum += y[i];
        }
        total += sum;
    }
    for (size_t i = 0; i < count; i++) y[i] /= total;
    return 1;
}
