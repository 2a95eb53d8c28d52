#include <stddef.h>
#include "span.c"

static inline struct span overlap(const struct axis *axis, size_t output)
{
    const size_t start = output * axis->stride, stop = start + axis->kernel; /* in the padded image */
    const size_t edge = axis->padding + axis->inputs;
    const size_t from = start > axis->padding ? start : axis->padding, to = stop < edge ? stop : edge;
    const struct span span = {to > from ? to - from : 0, from - axis->padding, from - start};
    return span;
}
