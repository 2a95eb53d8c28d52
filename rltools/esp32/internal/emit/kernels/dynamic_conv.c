#include <stddef.h>
#include "add_strided.c"
#include "out_of_line.c"
#include "overlap.c"

/* kernels is [outputs, channels, kernel height, kernel width]. */
OUT_OF_LINE
static void dynamic_conv(float *y, const float *x, const float *kernels, const struct window *window, size_t outputs)
{
    const size_t channels = window->channels, area = window->down.kernel * window->across.kernel;
    for (size_t i = 0; i < window->down.outputs; i++) {
        const struct span down = overlap(&window->down, i);
        for (size_t j = 0; j < window->across.outputs; j++, y += outputs) {
            const struct span across = overlap(&window->across, j);
            for (size_t o = 0; o < outputs; o++) y[o] = 0.0f;
            for (size_t p = 0; p < down.count; p++) {
                for (size_t q = 0; q < across.count; q++) {
                    const float *const v = x + ((down.image + p) * window->across.inputs + across.image + q) * channels;
                    const float *const u = kernels + (down.kernel + p) * window->across.kernel + across.kernel + q;
                    add_strided(y, v, u, channels, outputs, area);
                }
            }
        }
    }
}
