#include <stddef.h>
#include "patch.c"

#define ADD_EIGHT(i) do { \
    s0 += u[8 * i + 0] * v[i]; s1 += u[8 * i + 1] * v[i]; s2 += u[8 * i + 2] * v[i]; s3 += u[8 * i + 3] * v[i]; \
    s4 += u[8 * i + 4] * v[i]; s5 += u[8 * i + 5] * v[i]; s6 += u[8 * i + 6] * v[i]; s7 += u[8 * i + 7] * v[i]; \
} while (0)

/* Computes one or more blocks of eight rows. w points to the patch's first column in the first block. */
static void sums_by_eight(float *y, const float *x, const float *w, const float *b, const struct patch *patch,
                          size_t blocks)
{
    const size_t length = patch->length;
    for (;; y += 8, b += 8, w += 8 * patch->columns) {
        float s0 = b[0], s1 = b[1], s2 = b[2], s3 = b[3], s4 = b[4], s5 = b[5], s6 = b[6], s7 = b[7];
        const float *v = x, *u = w;
        for (size_t runs = patch->runs;; v += patch->x_stride - length, u += 8 * (patch->w_stride - length)) {
            for (const float *const stop = v + length / 4 * 4; v != stop; v += 4, u += 32) {
                ADD_EIGHT(0); ADD_EIGHT(1); ADD_EIGHT(2); ADD_EIGHT(3);
            }
            if (length & 2) { ADD_EIGHT(0); ADD_EIGHT(1); v += 2; u += 16; }
            if (length & 1) { ADD_EIGHT(0); v += 1; u += 8; }
            if (--runs == 0) break;
        }
        y[0] = s0; y[1] = s1; y[2] = s2; y[3] = s3;
        y[4] = s4; y[5] = s5; y[6] = s6; y[7] = s7;
        if (--blocks == 0) break; /* before w could pass the end of its array */
    }
}
