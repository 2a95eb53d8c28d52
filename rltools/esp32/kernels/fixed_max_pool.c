#include <stddef.h>
#include <stdint.h>
#include "overlap.c"
#include "out_of_line.c"

/* Every window holds a cell of the image. */
OUT_OF_LINE
static void fixed_max_pool(int16_t *y, const int16_t *x, const struct window *window)
{
    const size_t channels = window->channels, line = window->across.inputs * channels;
    for (size_t i = 0; i < window->down.outputs; i++) {
        const struct span down = overlap(&window->down, i);
        for (size_t j = 0; j < window->across.outputs; j++) {
            const struct span across = overlap(&window->across, j);
            for (size_t c = 0; c < channels; c++) {
                const int16_t *const corner = x + down.image * line + across.image * channels + c;
                int16_t largest = *corner;
                for (size_t p = 0; p < down.count; p++) {
                    for (size_t q = 0; q < across.count; q++) {
                        const int16_t v = corner[p * line + q * channels];
                        if (v > largest) largest = v;
                    }
                }
                *y++ = largest;
            }
        }
    }
}
