#include <stddef.h>
#include <stdint.h>
#include "dilated_overlap.c"
#include "grouping.c"
#include "out_of_line.c"

/* The same as fixed_patch, with dilation and in the order [groups, kernel height, kernel width, inputs]. */
OUT_OF_LINE
static void fixed_grouped_patch(int16_t *y, const int16_t *x, const struct window *window, const struct grouping *grouping,
                                size_t cell)
{
    const size_t channels = window->channels, inputs = grouping->inputs, row = cell / window->across.outputs;
    const size_t area = window->down.kernel * window->across.kernel;
    const struct span down = dilated_overlap(&window->down, grouping->down, row % window->down.outputs);
    const struct span across = dilated_overlap(&window->across, grouping->across, cell % window->across.outputs);
    if (down.count * across.count < area) {
        for (size_t i = 0; i < area * channels; i++) y[i] = 0;
    }
    for (size_t p = 0; p < down.count; p++) {
        const size_t line = row / window->down.outputs * window->down.inputs + down.image + p * grouping->down;
        for (size_t q = 0; q < across.count; q++) {
            const int16_t *const from = x + (line * window->across.inputs + across.image + q * grouping->across) * channels;
            int16_t *const to = y + ((down.kernel + p) * window->across.kernel + across.kernel + q) * inputs;
            for (size_t i = 0; i < inputs; i++) {
                for (size_t c = 0; c < channels; c += inputs) to[c * area + i] = from[c + i];
            }
        }
    }
}
