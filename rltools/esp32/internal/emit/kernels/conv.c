#include <stddef.h>
#include "copy.c"
#include "out_of_line.c"
#include "overlap.c"
#include "weighted_sums.c"

/* W is [outputs, kernel height, kernel width, channels]. Each row of a window is read in place. */
OUT_OF_LINE
static void conv(float *y, const float *x, const float *w, const float *b, const struct window *window, size_t outputs)
{
    const size_t channels = window->channels;
    struct patch patch;
    patch.x_stride = window->across.inputs * channels;
    patch.w_stride = window->across.kernel * channels;
    patch.columns = window->down.kernel * patch.w_stride;
    for (size_t i = 0; i < window->down.outputs; i++) {
        const struct span down = overlap(&window->down, i);
        for (size_t j = 0; j < window->across.outputs; j++, y += outputs) {
            const struct span across = overlap(&window->across, j);
            patch.runs = down.count;
            patch.length = across.count * channels;
            if (patch.runs == 0 || patch.length == 0) {
                copy(y, b, outputs); /* all padding */
            } else {
                weighted_sums(y, x + down.image * patch.x_stride + across.image * channels, w, b, outputs, &patch,
                              down.kernel * patch.w_stride + across.kernel * channels);
            }
        }
    }
}
