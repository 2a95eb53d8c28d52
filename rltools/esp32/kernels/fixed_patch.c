#include <stddef.h>
#include <stdint.h>
#include "overlap.c"
#include "out_of_line.c"

/* Gathers the inputs of one output cell, with zeros for padding. Cells are counted across images. */
OUT_OF_LINE
static void fixed_patch(int16_t *y, const int16_t *x, const struct window *window, size_t cell)
{
    const size_t channels = window->channels, row = cell / window->across.outputs;
    const size_t x_line = window->across.inputs * channels, y_line = window->across.kernel * channels;
    const struct span down = overlap(&window->down, row % window->down.outputs);
    const struct span across = overlap(&window->across, cell % window->across.outputs);
    if (down.count < window->down.kernel || across.count < window->across.kernel) {
        for (size_t i = 0; i < window->down.kernel * y_line; i++) y[i] = 0;
    }
    for (size_t p = 0; p < down.count; p++) {
        const size_t from = (row / window->down.outputs * window->down.inputs + down.image + p) * x_line + across.image * channels;
        const size_t to = (down.kernel + p) * y_line + across.kernel * channels;
        for (size_t i = 0; i < across.count * channels; i++) y[to + i] = x[from + i];
    }
}
