#include <stddef.h>
#include "out_of_line.c"
#include "overlap.c"

/* Padding counts as zeros. Summing row by row keeps the mean of a whole image accurate. */
OUT_OF_LINE
static void average_pool(float *y, const float *x, const struct window *window)
{
    const size_t channels = window->channels, line = window->across.inputs * channels;
    const float area = (float)window->down.kernel * (float)window->across.kernel;
    for (size_t i = 0; i < window->down.outputs; i++) {
        const struct span down = overlap(&window->down, i);
        for (size_t j = 0; j < window->across.outputs; j++) {
            const struct span across = overlap(&window->across, j);
            for (size_t c = 0; c < channels; c++) {
                const float *const corner = x + down.image * line + across.image * channels + c;
                float total = 0.0f;
                for (size_t p = 0; p < down.count; p++) {
                    float sum = 0.0f;
                    for (size_t q = 0; q < across.count; q++) sum += corner[p * line + q * channels];
                    total += sum;
                }
                *y++ = total / area;
            }
        }
    }
}
