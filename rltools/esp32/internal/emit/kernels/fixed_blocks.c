#include "fixed_run.c"
#include "fixed_settle.c"
#include "out_of_line.c"

/* Adds one column of a block to four sums. */
#define FIXED_COLUMN(s, w, x) do { \
        s[0] += (w)[0] * x; s[1] += (w)[2] * x; s[2] += (w)[4] * x; s[3] += (w)[6] * x; \
        FIXED_SETTLE(s[0]); FIXED_SETTLE(s[1]); FIXED_SETTLE(s[2]); FIXED_SETTLE(s[3]); \
    } while (0)

/* Adds pair i of two blocks, which share each load of an input. */
#define FIXED_PAIR(i) do { \
        const int32_t u = at[2 * i], v = at[2 * i + 1]; \
        FIXED_COLUMN(s, w + 8 * i, u); FIXED_COLUMN(t, next + 8 * i, u); \
        FIXED_COLUMN(s, w + 8 * i + 1, v); FIXED_COLUMN(t, next + 8 * i + 1, v); \
    } while (0)

#define FIXED_OUTPUT(y, operation, s) \
    ((y)[0] operation s[0] >> shift, (y)[1] operation s[1] >> shift, (y)[2] operation s[2] >> shift, (y)[3] operation s[3] >> shift)

/* The rows are a multiple of four. */
OUT_OF_LINE
static void fixed_blocks(int32_t *y, const int16_t *x, const int16_t *w, const struct fixed_run *run)
{
    const int16_t *const end = x + 2 * run->pairs;
    for (int32_t *const last = y + run->rows / 8 * 8; y != last; y += 8) {
        const int16_t *next = w + 8 * run->pairs, *at = x;
        const int32_t half = run->half;
        int32_t s[4] = {half, half, half, half}, t[4] = {half, half, half, half};
        if (run->pairs % 2 != 0) {
            FIXED_PAIR(0);
            at += 2, w += 8, next += 8;
        }
        for (; at != end; at += 4, w += 16, next += 16) {
            FIXED_PAIR(0);
            FIXED_PAIR(1);
        }
        w = next;
        const int32_t shift = run->shift;
        if (run->adds) FIXED_OUTPUT(y, +=, s), FIXED_OUTPUT(y + 4, +=, t);
        else FIXED_OUTPUT(y, =, s), FIXED_OUTPUT(y + 4, =, t);
    }
    if (run->rows % 8 != 0) {
        const int32_t half = run->half, shift = run->shift;
        int32_t s[4] = {half, half, half, half};
        for (; x != end; x += 2, w += 8) {
            FIXED_COLUMN(s, w, x[0]);
            FIXED_COLUMN(s, w + 1, x[1]);
        }
        if (run->adds) FIXED_OUTPUT(y, +=, s);
        else FIXED_OUTPUT(y, =, s);
    }
}
