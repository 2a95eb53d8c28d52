#include "fixed_balance.c"
#include "fixed_finish.c"
#include "fixed_largest.c"
#include "fixed_narrow.c"
#include "fixed_products.c"
#include "fixed_settle.c"
#include "out_of_line.c"
#include "overlap.c"

/*
 * Rounds the rows of a patch straight from the image, and returns their exponent. Each is length long. They are
 * line apart in x, and patch_line apart in q and in columns, which may be NULL.
 */
static inline uint32_t fixed_rows(int16_t *q, const float *x, const uint8_t *columns, size_t rows, size_t length,
                                  size_t line, size_t patch_line)
{
    uint32_t largest = FIXED_LEAST << 24;
    if (columns != NULL) {
        for (size_t i = 0; i < rows; i++) largest = fixed_balanced_largest(largest, x + i * line, columns + i * patch_line, length);
        for (size_t i = 0; i < rows; i++) fixed_balance(q + i * patch_line, x + i * line, columns + i * patch_line, length, fixed_top(largest));
    } else {
        const float *const last = x + (rows - 1) * line;
        for (const float *at = x; largest = fixed_largest(largest, at, length), at != last;) at += line;
        for (; fixed_narrow(q, x, length, fixed_top(largest)), x != last; x += line) q += patch_line;
    }
    return fixed_top(largest);
}

/* A faster fixed_grouped_conv(), for one group without dilation or low bits. */
OUT_OF_LINE
static int fixed_conv(float *y, const float *x, const struct fixed_matrix *m, const struct window *window, int relu,
                      int32_t *sums, int16_t *q)
{
    const size_t channels = window->channels, line = window->across.inputs * channels, patch_line = window->across.kernel * channels;
    const struct fixed_run run = fixed_first_run(m, (m->inputs + 1) / 2, 0);
    const int one_call = m->inputs <= m->run && m->outputs % 4 == 0;
    if (m->inputs % 2 != 0) q[m->inputs] = 0;
    for (size_t i = 0; i < window->down.outputs; i++) {
        const struct span down = overlap(&window->down, i);
        for (size_t j = 0; j < window->across.outputs; j++, y += m->outputs) {
            const struct span across = overlap(&window->across, j);
            const size_t length = across.count * channels, first = down.kernel * patch_line + across.kernel * channels;
            int32_t top = FIXED_LEAST;
            if (down.count * length != m->inputs) {
                int16_t zero = 0;
                FIXED_SETTLE(zero); /* or the loop becomes a memset, which may write a byte at a time */
                for (size_t k = 0; k < m->inputs; k += 2) q[k] = q[k + 1] = zero;
            }
            if (down.count * length != 0) {
                top = (int32_t)fixed_rows(q + first, x + down.image * line + across.image * channels,
                                          m->columns == NULL ? NULL : m->columns + first, down.count, length, line, patch_line);
            }
            if (one_call) fixed_blocks(sums, q, m->weights, &run);
            else fixed_products(sums, q, m->weights, m, 0);
            if (top > m->most_top || !fixed_finish(y, sums, top, m, relu)) return 0;
        }
    }
    return 1;
}
