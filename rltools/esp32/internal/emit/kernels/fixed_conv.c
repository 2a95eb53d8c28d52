#include "dilated_overlap.c"
#include "fixed_dense.c"
#include "grouping.c"
#include "out_of_line.c"

/* Copies one group's inputs under a window, with zeros for padding. */
OUT_OF_LINE
static void fixed_patch(float *patch, const float *x, const struct window *window, const struct grouping *g,
                        const struct span *down, const struct span *across)
{
    const size_t line = window->across.inputs * window->channels, patch_line = window->across.kernel * g->inputs;
    if (down->count < window->down.kernel || across->count < window->across.kernel) {
        for (size_t i = 0; i < window->down.kernel * patch_line; i++) fixed_store(patch + i, 0);
        if (across->count == 0) return;
    }
    const size_t step = g->across * window->channels, length = across->count * g->inputs;
    for (size_t p = 0; p < down->count; p++) {
        const float *from = x + (down->image + p * g->down) * line + across->image * window->channels;
        float *to = patch + (down->kernel + p) * patch_line + across->kernel * g->inputs;
        if (step == g->inputs) {
            for (size_t i = 0; i < length; i++) to[i] = from[i];
        } else {
            for (size_t cell = 0; cell < across->count; cell++) {
                for (size_t i = 0; i < g->inputs; i++) *to++ = from[cell * step + i];
            }
        }
    }
}

/* Each patch of each group is the input of a dense layer. first is the first group's, and the others follow it. */
OUT_OF_LINE
static int fixed_conv(float *y, const float *x, const struct fixed_matrix *first, const struct window *window,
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
