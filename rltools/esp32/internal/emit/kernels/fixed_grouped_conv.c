#include "dilated_overlap.c"
#include "fixed_dense.c"
#include "fixed_patch.c"
#include "out_of_line.c"

/* Each patch of each group is the input of a dense layer. first is the first group's, and the others follow it. */
OUT_OF_LINE
static int fixed_grouped_conv(float *y, const float *x, const struct fixed_matrix *first, const struct window *window,
                              const struct grouping *g, int relu, float *patch, int32_t *sums, int16_t *q)
{
    const size_t weights = (first->inputs + 1) / 2 * 2 * first->outputs;
    struct fixed_matrix m = *first;
    for (size_t i = 0; i < window->down.outputs; i++) {
        const struct span down = dilated_overlap(&window->down, g->down, i);
        for (size_t j = 0; j < window->across.outputs; j++) {
            const struct span across = dilated_overlap(&window->across, g->across, j);
            for (size_t group = 0; group < g->groups; group++, y += m.outputs) {
                if (g->groups > 1) {
                    m.weights = first->weights + group * weights;
                    m.rows = first->rows + group * 2 * m.outputs;
                    if (m.low_weights != NULL) m.low_weights = first->low_weights + group * weights;
                    if (m.columns != NULL) m.columns = first->columns + group * m.inputs;
                }
                fixed_patch(patch, x + group * g->inputs, window, g, &down, &across);
                if (!fixed_dense(y, patch, &m, relu, sums, q)) return 0;
            }
        }
    }
    return 1;
}
