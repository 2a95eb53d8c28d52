#include <stddef.h>
#include "fixed_store.c"
#include "grouping.c"
#include "out_of_line.c"
#include "span.c"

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
    size_t first = down->image * line + across->image * window->channels, place = down->kernel * patch_line + across->kernel * g->inputs;
    for (size_t left = down->count, stride = g->down * line; left > 0; left--, first += stride, place += patch_line) {
        const float *from = x + first;
        float *to = patch + place, *const end = to + length;
        if (step == g->inputs) {
            if (length % 2 != 0) *to++ = *from++;
            for (; to != end; to += 2, from += 2) to[0] = from[0], to[1] = from[1];
        } else {
            for (size_t cell = 0; to != end; cell += step) {
                for (size_t i = 0; i < g->inputs; i++) *to++ = from[cell + i];
            }
        }
    }
}
