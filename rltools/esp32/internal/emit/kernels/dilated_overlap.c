#include <stddef.h>
#include "span.c"

/* The span of an output, for a kernel whose cells lie dilation apart in the image. */
static struct span dilated_overlap(const struct axis *axis, size_t dilation, size_t output)
{
    const size_t start = output * axis->stride, edge = axis->padding + axis->inputs; /* in the padded image */
    const size_t first = start < axis->padding ? (axis->padding - start + dilation - 1) / dilation : 0;
    const size_t reach = start < edge ? (edge - start + dilation - 1) / dilation : 0;
    const size_t end = reach < axis->kernel ? reach : axis->kernel;
    struct span span = {0, 0, 0};
    if (first < end) {
        span.count = end - first;
        span.image = start + first * dilation - axis->padding;
        span.kernel = first;
    }
    return span;
}
