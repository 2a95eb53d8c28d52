#include <stddef.h>
#include "fixed_order.c"
#include "fixed_store.c"
#include "out_of_line.c"
#include "overlap.c"

/* For finite values. Every window holds a cell of the image. */
OUT_OF_LINE
static void fixed_max_pool(float *y, const float *x, const struct window *window)
{
    const size_t channels = window->channels, line = window->across.inputs * channels;
    for (size_t i = 0; i < window->down.outputs; i++) {
        const struct span down = overlap(&window->down, i);
        for (size_t j = 0; j < window->across.outputs; j++) {
            const struct span across = overlap(&window->across, j);
            for (size_t c = 0; c < channels; c++) {
                const float *const corner = x + down.image * line + across.image * channels + c;
                int32_t largest = INT32_MIN;
                for (size_t p = 0; p < down.count; p++) {
                    for (size_t q = 0; q < across.count; q++) {
                        const int32_t v = fixed_order(corner + p * line + q * channels);
                        if (v > largest) largest = v;
                    }
                }
                fixed_store(y++, largest < 0 ? FIXED_SIGN | (uint32_t)-largest : (uint32_t)largest);
            }
        }
    }
}
