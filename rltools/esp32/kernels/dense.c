#include <stddef.h>

/*
 * y = W x + b. W is cut into blocks of eight rows, then at most one of four, then single rows, and
 * each block is stored column by column. So w is read in order, and one load of x feeds eight sums.
 */
static void dense(float *y, const float *x, const float *w, const float *b, size_t inputs, size_t outputs)
{
    const float *const end = x + inputs;
    for (size_t blocks = outputs / 8; blocks > 0; blocks--, y += 8, b += 8) {
        float s0 = b[0], s1 = b[1], s2 = b[2], s3 = b[3], s4 = b[4], s5 = b[5], s6 = b[6], s7 = b[7];
        for (const float *at = x; at != end; at++, w += 8) {
            const float v = *at;
            s0 += w[0] * v; s1 += w[1] * v; s2 += w[2] * v; s3 += w[3] * v;
            s4 += w[4] * v; s5 += w[5] * v; s6 += w[6] * v; s7 += w[7] * v;
        }
        y[0] = s0; y[1] = s1; y[2] = s2; y[3] = s3;
        y[4] = s4; y[5] = s5; y[6] = s6; y[7] = s7;
    }
    if (outputs % 8 >= 4) {
        float s0 = b[0], s1 = b[1], s2 = b[2], s3 = b[3];
        for (const float *at = x; at != end; at++, w += 4) {
            const float v = *at;
            s0 += w[0] * v; s1 += w[1] * v; s2 += w[2] * v; s3 += w[3] * v;
        }
        y[0] = s0; y[1] = s1; y[2] = s2; y[3] = s3;
        y += 4;
        b += 4;
    }
    for (size_t row = 0; row < outputs % 4; row++) {
        float sum = b[row];
        for (const float *at = x; at != end; at++, w++) sum += *w * *at;
        y[row] = sum;
    }
}
