#include <stddef.h>
#include "out_of_line.c"
#include "overlap.c"

/* kernels is [channels, kernel height, kernel width]. */
OUT_OF_LINE
static void depthwise_conv(float *y, const float *x, const float *kernels, const struct window *window)
{
    const size_t channels = window->channels, area = window->down.kernel * window->across.kernel;
    for (size_t i = 0; i < window->down.outputs; i++) {
        const struct span down = overlap(&window->down, i);
        for (size_t j = 0; j < window->across.outputs; j++, y += channels) {
            const struct span across = overlap(&window->across, j);
            for (size_t c = 0; c < channels; c++) y[c] = 0.0f;
            for (size_t p = 0; p < down.count; p++) {
                for (size_t q = 0; q < across.count; q++) {
                    const float *const v = x + ((down.image + p) * window->across.inputs + across.image + q) * channels;
                    const float *const u = kernels + (down.kernel + p) * window->across.kernel + across.kernel + q;
                    for (size_t c = 0; c < channels; c++) y[c] += u[c * area] * v[c];
                }
            }
        }
    }
}
