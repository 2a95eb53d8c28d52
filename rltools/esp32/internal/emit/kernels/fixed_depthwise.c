#include "dilated_overlap.c"
#include "fixed_biased.c"
#include "fixed_bits.c"
#include "fixed_matrix.c"
#include "fixed_pack.c"
#include "fixed_round.c"
#include "grouping.c"
#include "out_of_line.c"

/* One cell of every channel. Each tap is two words: its offset in x, and that of its weight. */
OUT_OF_LINE
static int fixed_channels(float *y, const float *x, const struct fixed_matrix *m, size_t channels, int relu,
                          const int32_t *taps, const int32_t *end)
{
    const int16_t *w = m->weights;
    const int32_t *row = m->rows;
    for (; channels > 0; channels--, x++, y++, row += 2, w += (m->inputs + 1) / 2 * 2) {
        uint32_t largest = FIXED_LEAST << 24;
        for (const int32_t *tap = taps; tap != end; tap += 2) {
            const uint32_t size = fixed_bits(x + tap[0]) << 1;
            if (size > largest) largest = size;
        }
        const uint32_t top = fixed_top(largest);
        if ((int32_t)top > m->most_top) return 0;
        int32_t sum = (int32_t)(1u << m->shift >> 1);
        for (const int32_t *tap = taps; tap != end; tap += 2) sum += w[tap[1]] * fixed_round(fixed_bits(x + tap[0]), top + 16);
        const struct fixed_number result = fixed_biased(sum >> m->shift, row, (int32_t)top);
        if (relu && result.value <= 0) fixed_store(y, 0);
        else if (!fixed_pack(y, result)) return 0;
    }
    return 1;
}

/* A faster fixed_grouped_conv(), for groups of one channel whose weights are one run, without column scales. */
OUT_OF_LINE
static int fixed_depthwise(float *y, const float *x, const struct fixed_matrix *m, const struct window *window,
                           const struct grouping *g, int relu, int32_t *taps)
{
    for (size_t i = 0; i < window->down.outputs; i++) {
        const struct span down = dilated_overlap(&window->down, g->down, i);
        for (size_t j = 0; j < window->across.outputs; j++, y += g->groups) {
            const struct span across = dilated_overlap(&window->across, g->across, j);
            int32_t *end = taps;
            for (size_t p = 0; p < down.count; p++) {
                for (size_t k = 0; k < across.count; k++, end += 2) {
                    end[0] = (int32_t)(((down.image + p * g->down) * window->across.inputs + across.image + k * g->across) * g->groups);
                    end[1] = (int32_t)((down.kernel + p) * window->across.kernel + across.kernel + k);
                }
            }
            if (!fixed_channels(y, x, m, g->groups, relu, taps, end)) return 0;
        }
    }
    return 1;
}
