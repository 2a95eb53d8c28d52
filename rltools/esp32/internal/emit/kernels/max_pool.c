#include <stddef.h>
#include "all_finite.c"
#include "out_of_line.c"
#include "overlap.c"

/* Every window holds a cell of the image. Returns 0 for a value that is not finite, which the maximum could hide. */
OUT_OF_LINE
static int max_pool(float *y, const float *x, const struct window *window)
{
    const size_t channels = window->channels, line = window->across.inputs * channels;
    if (!all_finite(x, window->down.inputs * line)) return 0;
    for (size_t i = 0; i < window->down.outputs; i++) {
        const struct span down = overlap(&window->down, i);
        for (size_t j = 0; j < window->across.outputs; j++) {
            const struct span across = overlap(&window->across, j);
            for (size_t c = 0; c < channels; c++) {
                const float *const corner = x + down.image * line + across.image * channels + c;
                float largest = *corner;
                for (size_t p = 0; p < down.count; p++) {
                    for (size_t q = 0; q < across.count; q++) {
                        const float v = corner[p * line + q * channels];
                        if (v > largest) largest = v;
                    }
                }
                *y++ = largest;
            }
        }
    }
    return 1;
}
