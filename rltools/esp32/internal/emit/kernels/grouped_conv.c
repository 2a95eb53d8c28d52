#include <stddef.h>
#include "copy.c"
#include "dilated_overlap.c"
#include "grouping.c"
#include "out_of_line.c"
#include "weighted_sums.c"

/* Each group has a W of its own, [outputs, kernel height, kernel width, inputs]. */
OUT_OF_LINE
static void grouped_conv(float *y, const float *x, const float *w, const float *b, const struct window *window,
                         const struct grouping *grouping)
{
    const size_t inputs = grouping->inputs, outputs = grouping->outputs;
    const size_t line = window->across.inputs * window->channels;
    struct patch patch; /* one row of the kernel */
    patch.length = patch.w_stride = inputs;
    patch.x_stride = grouping->across * window->channels;
    patch.columns = window->down.kernel * window->across.kernel * inputs;
    for (size_t i = 0; i < window->down.outputs; i++) {
        const struct span down = dilated_overlap(&window->down, grouping->down, i);
        for (size_t j = 0; j < window->across.outputs; j++) {
            const struct span across = dilated_overlap(&window->across, grouping->across, j);
            const float *const corner = x + down.image * line + across.image * window->channels;
            patch.runs = across.count;
            copy(y, b, grouping->groups * outputs);
            for (size_t g = 0; g < grouping->groups; g++, y += outputs) {
                for (size_t p = 0; p < down.count && across.count > 0; p++) {
                    weighted_sums(y, corner + p * grouping->down * line + g * inputs, w + g * outputs * patch.columns, y, outputs,
                                  &patch, ((down.kernel + p) * window->across.kernel + across.kernel) * inputs);
                }
            }
        }
    }
}
