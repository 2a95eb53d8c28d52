#include <stddef.h>

/* y += W x, for a W [outputs, inputs] whose elements lie step floats apart. */
static void add_strided(float *y, const float *x, const float *w, size_t inputs, size_t outputs, size_t step)
{
    const size_t row = inputs * step;
    size_t o = 0;
    for (; o + 8 <= outputs; o += 8, y += 8) {
        float s0 = y[0], s1 = y[1], s2 = y[2], s3 = y[3], s4 = y[4], s5 = y[5], s6 = y[6], s7 = y[7];
        for (size_t i = 0; i < inputs; i++) {
            const float *const u = w + o * row + i * step, v = x[i];
            s0 += u[0 * row] * v; s1 += u[1 * row] * v; s2 += u[2 * row] * v; s3 += u[3 * row] * v;
            s4 += u[4 * row] * v; s5 += u[5 * row] * v; s6 += u[6 * row] * v; s7 += u[7 * row] * v;
        }
        y[0] = s0; y[1] = s1; y[2] = s2; y[3] = s3;
        y[4] = s4; y[5] = s5; y[6] = s6; y[7] = s7;
    }
    for (; o < outputs; o++, y++) {
        float sum = *y;
        for (size_t i = 0; i < inputs; i++) sum += w[o * row + i * step] * x[i];
        *y = sum;
    }
}
