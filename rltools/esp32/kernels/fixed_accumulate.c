#include <stddef.h>
#include <stdint.h>

/*
 * y = b + (W x >> shift), where b may be y. W is cut into blocks of eight rows, then at most one of
 * four, then single rows, and each block is stored column by column.
 */
static void fixed_accumulate(int32_t *y, const int16_t *x, const int16_t *w, const int32_t *b, size_t inputs,
                             size_t outputs, int shift)
{
    const int16_t *const end = x + inputs;
    for (size_t blocks = outputs / 8; blocks > 0; blocks--, y += 8, b += 8) {
        int32_t s0 = 0, s1 = 0, s2 = 0, s3 = 0, s4 = 0, s5 = 0, s6 = 0, s7 = 0;
        for (const int16_t *at = x; at != end; at++, w += 8) {
            const int32_t v = *at;
            s0 += w[0] * v; s1 += w[1] * v; s2 += w[2] * v; s3 += w[3] * v;
            s4 += w[4] * v; s5 += w[5] * v; s6 += w[6] * v; s7 += w[7] * v;
        }
        y[0] = b[0] + (s0 >> shift); y[1] = b[1] + (s1 >> shift);
        y[2] = b[2] + (s2 >> shift); y[3] = b[3] + (s3 >> shift);
        y[4] = b[4] + (s4 >> shift); y[5] = b[5] + (s5 >> shift);
        y[6] = b[6] + (s6 >> shift); y[7] = b[7] + (s7 >> shift);
    }
    if (outputs % 8 >= 4) {
        int32_t s0 = 0, s1 = 0, s2 = 0, s3 = 0;
        for (const int16_t *at = x; at != end; at++, w += 4) {
            const int32_t v = *at;
            s0 += w[0] * v; s1 += w[1] * v; s2 += w[2] * v; s3 += w[3] * v;
        }
        y[0] = b[0] + (s0 >> shift); y[1] = b[1] + (s1 >> shift);
        y[2] = b[2] + (s2 >> shift); y[3] = b[3] + (s3 >> shift);
        y += 4;
        b += 4;
    }
    for (size_t row = 0; row < outputs % 4; row++) {
        int32_t sum = 0;
        for (const int16_t *at = x; at != end; at++, w++) sum += *w * *at;
        y[row] = b[row] + (sum >> shift);
    }
}
