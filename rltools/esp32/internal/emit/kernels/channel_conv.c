#include <stddef.h>
#include "dilated_overlap.c"
#include "grouping.c"
#include "out_of_line.c"

/* A convolution with one input channel in each group. W is [all outputs, kernel height, kernel width]. */
OUT_OF_LINE
static void channel_conv(float *y, const float *x, const float *w, const float *b, const struct window *window,
                         const struct grouping *grouping)
{
    const size_t channels = window->channels, line = window->across.inputs * channels, width = window->across.kernel;
    const size_t area = window->down.kernel * width, x_down = grouping->down * line, x_across = grouping->across * channels;
    for (size_t i = 0; i < window->down.outputs; i++) {
        const struct span down = dilated_overlap(&window->down, grouping->down, i);
        for (size_t j = 0; j < window->across.outputs; j++) {
            const struct span across = dilated_overlap(&window->across, grouping->across, j);
            const float *const corner = x + down.image * line + across.image * channels;
            for (size_t c = 0, o = 0; c < channels; c++) {
                for (const size_t end = o + grouping->outputs; o < end; o++) {
                    const float *const u = w + o * area + down.kernel * width + across.kernel;
                    float sum = b[o];
                    for (size_t p = 0; p < down.count; p++) {
                        for (size_t q = 0; q < across.count; q++) sum += u[p * width + q] * corner[p * x_down + q * x_across + c];
                    }
                    *y++ = sum;
                }
            }
        }
    }
}
