#include "fixed_run.c"
#include "fixed_settle.c"
#include "out_of_line.c"

/* Adds one column of a block to four sums. */
#define FIXED_TERM(s, w, x) s += w * x; FIXED_SETTLE(s)
#define FIXED_COLUMN(s, w, x) do { \
        FIXED_TERM(s[0], (w)[0], x); FIXED_TERM(s[1], (w)[2], x); FIXED_TERM(s[2], (w)[4], x); FIXED_TERM(s[3], (w)[6], x); \
    } while (0)

/* Adds column k of pair i of two blocks, which share the load of the input. */
#define FIXED_BOTH(i, k) do { \
        const int32_t input = at[2 * (i) + k]; \
        FIXED_COLUMN(s, w + 8 * (i) + k, input); FIXED_COLUMN(t, next + 8 * (i) + k, input); \
    } while (0)

/* Adds the second column of pair i and the first of the next pair. */
#define FIXED_TWO(i) FIXED_BOTH(i, 1); FIXED_BOTH(i + 1, 0)
#define FIXED_ADVANCE(pairs) (at += 2 * pairs, w += 8 * pairs, next += 8 * pairs)
#define FIXED_OUTPUT(y, operation, s) \
    ((y)[0] operation s[0] >> shift, (y)[1] operation s[1] >> shift, (y)[2] operation s[2] >> shift, (y)[3] operation s[3] >> shift)

/* The number of rows is a multiple of four. */
OUT_OF_LINE
static void fixed_blocks(int32_t *y, const int16_t *x, const int16_t *w, const struct fixed_run *run)
{
    const size_t rest = run->pairs - 1;
    const int16_t *const last_pair = x + 2 * rest;
    for (int32_t *const end = y + run->rows / 8 * 8; y != end; y += 8) {
        const int16_t *next = w + 8 * run->pairs, *at = x;
        const int32_t half = run->half;
        int32_t s[4] = {half, half, half, half}, t[4] = {half, half, half, half};
        FIXED_BOTH(0, 0);
        if (rest & 1) {
            FIXED_TWO(0);
            FIXED_ADVANCE(1);
        }
        if (rest & 2) {
            FIXED_TWO(0); FIXED_TWO(1);
            FIXED_ADVANCE(2);
        }
        for (; at != last_pair; FIXED_ADVANCE(4)) {
            FIXED_TWO(0); FIXED_TWO(1); FIXED_TWO(2); FIXED_TWO(3);
        }
        if (at[1] != 0) FIXED_BOTH(0, 1); /* the last column is often padding */
        w = next + 8;
        const int32_t shift = run->shift;
        if (!run->adds) FIXED_OUTPUT(y, =, s), FIXED_OUTPUT(y + 4, =, t);
        else FIXED_OUTPUT(y, +=, s), FIXED_OUTPUT(y + 4, +=, t);
    }
    if (run->rows % 8 != 0) {
        const int32_t half = run->half, shift = run->shift;
        int32_t s[4] = {half, half, half, half};
        for (; x != last_pair + 2; x += 2, w += 8) {
            const int32_t first = x[0], second = x[1];
            FIXED_COLUMN(s, w, first);
            FIXED_COLUMN(s, w + 1, second);
        }
        if (run->adds) FIXED_OUTPUT(y, +=, s);
        else FIXED_OUTPUT(y, =, s);
    }
}
