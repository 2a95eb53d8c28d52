#include "fixed_run.c"
#include "out_of_line.c"

#define FIXED_FOUR(a, b, c, d, w, v) (a += (w)[0] * v, b += (w)[2] * v, c += (w)[4] * v, d += (w)[6] * v)

/* The rows are a multiple of four. Two blocks share each load of an input. */
OUT_OF_LINE
static void fixed_blocks(int32_t *y, const int16_t *x, const int16_t *w, const struct fixed_run *run)
{
    const int16_t *const end = x + 2 * run->pairs;
    for (size_t eights = run->rows / 8; eights > 0; eights--, y += 8) {
        const int16_t *next = w + 8 * run->pairs, *at = x;
        int32_t s0 = run->half, s1 = s0, s2 = s0, s3 = s0, s4 = s0, s5 = s0, s6 = s0, s7 = s0;
        do {
            const int32_t u = at[0], v = at[1];
            FIXED_FOUR(s0, s1, s2, s3, w, u);
            FIXED_FOUR(s4, s5, s6, s7, next, u);
            FIXED_FOUR(s0, s1, s2, s3, w + 1, v);
            FIXED_FOUR(s4, s5, s6, s7, next + 1, v);
            w += 8;
            next += 8;
        } while ((at += 2) != end);
        w = next;
        const int32_t shift = run->shift;
        if (run->adds) {
            y[0] += s0 >> shift; y[1] += s1 >> shift; y[2] += s2 >> shift; y[3] += s3 >> shift;
            y[4] += s4 >> shift; y[5] += s5 >> shift; y[6] += s6 >> shift; y[7] += s7 >> shift;
        } else {
            y[0] = s0 >> shift; y[1] = s1 >> shift; y[2] = s2 >> shift; y[3] = s3 >> shift;
            y[4] = s4 >> shift; y[5] = s5 >> shift; y[6] = s6 >> shift; y[7] = s7 >> shift;
        }
    }
    if (run->rows % 8 != 0) {
        int32_t s[4] = {run->half, run->half, run->half, run->half};
        do {
            const int32_t u = x[0], v = x[1];
            FIXED_FOUR(s[0], s[1], s[2], s[3], w, u);
            FIXED_FOUR(s[0], s[1], s[2], s[3], w + 1, v);
            w += 8;
        } while ((x += 2) != end);
        const int32_t shift = run->shift, kept = -run->adds;
        y[0] = (y[0] & kept) + (s[0] >> shift); y[1] = (y[1] & kept) + (s[1] >> shift);
        y[2] = (y[2] & kept) + (s[2] >> shift); y[3] = (y[3] & kept) + (s[3] >> shift);
    }
}
