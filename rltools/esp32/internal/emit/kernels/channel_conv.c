#include <stddef.h>
#include "channel_sums.c"
#include "copy.c"
#include "dilated_overlap.c"
#include "grouping.c"
#include "out_of_line.c"

/* A convolution with one input channel in each group. W is [kernel height, kernel width, all outputs]. */
OUT_OF_LINE
static void channel_conv(float *y, const float *x, const float *w, const float *b, const struct window *window,
                         const struct grouping *grouping)
{
    const size_t channels = window->channels, line = window->across.inputs * channels, outputs = channels * grouping->outputs;
    struct taps taps;
    taps.x_down = grouping->down * line;
    taps.x_across = grouping->across * channels;
    taps.w_down = window->across.kernel * outputs;
    taps.w_across = outputs;
    for (size_t i = 0; i < window->down.outputs; i++) {
        const struct span down = dilated_overlap(&window->down, grouping->down, i);
        for (size_t j = 0; j < window->across.outputs; j++, y += outputs) {
            const struct span across = dilated_overlap(&window->across, grouping->across, j);
            taps.rows = down.count;
            taps.columns = across.count;
            if (taps.rows == 0 || taps.columns == 0) {
                copy(y, b, outputs); /* all padding */
            } else {
                channel_sums(y, x + down.image * line + across.image * channels,
                             w + down.kernel * taps.w_down + across.kernel * outputs, b, &taps, channels, grouping->outputs);
            }
        }
    }
}
