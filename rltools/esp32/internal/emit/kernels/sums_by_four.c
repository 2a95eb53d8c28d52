#include <stddef.h>
#include "patch.c"

#define ADD_FOUR(i) do { \
    s0 += u[4 * i + 0] * v[i]; s1 += u[4 * i + 1] * v[i]; s2 += u[4 * i + 2] * v[i]; s3 += u[4 * i + 3] * v[i]; \
} while (0)

/* Computes one block of four rows. w points to the patch's first column. */
static void sums_by_four(float *y, const float *x, const float *w, const float *b, const struct patch *patch)
{
    float s0 = b[0], s1 = b[1], s2 = b[2], s3 = b[3];
    for (size_t run = 0; run < patch->runs; run++) {
        const float *v = x + run * patch->x_stride, *u = w + 4 * run * patch->w_stride;
        for (size_t n = patch->length / 4; n > 0; n--, v += 4, u += 16) {
            ADD_FOUR(0); ADD_FOUR(1); ADD_FOUR(2); ADD_FOUR(3);
        }
        for (size_t n = patch->length % 4; n > 0; n--, v++, u += 4) ADD_FOUR(0);
    }
    y[0] = s0; y[1] = s1; y[2] = s2; y[3] = s3;
}
