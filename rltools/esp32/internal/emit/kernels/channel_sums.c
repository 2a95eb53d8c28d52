#include <stddef.h>
#include "out_of_line.c"

/* The cells of a kernel that overlap the image, of which there is at least one, and the floats from each to the next. */
struct taps { size_t rows, columns, x_down, x_across, w_down, w_across; };

/* The outputs of one pixel, copies from each channel. Adjacent channels go eight at a time, to share the loops. */
OUT_OF_LINE
static void channel_sums(float *y, const float *x, const float *w, const float *b, const struct taps *taps,
                         size_t channels, size_t copies)
{
    for (; copies == 1 && channels >= 8; channels -= 8, y += 8, x += 8, w += 8, b += 8) {
        float s0 = b[0], s1 = b[1], s2 = b[2], s3 = b[3], s4 = b[4], s5 = b[5], s6 = b[6], s7 = b[7];
        for (size_t p = 0; p < taps->rows; p++) {
            const float *v = x + p * taps->x_down, *u = w + p * taps->w_down;
            for (size_t left = taps->columns;; v += taps->x_across, u += taps->w_across) {
                s0 += u[0] * v[0]; s1 += u[1] * v[1]; s2 += u[2] * v[2]; s3 += u[3] * v[3];
                s4 += u[4] * v[4]; s5 += u[5] * v[5]; s6 += u[6] * v[6]; s7 += u[7] * v[7];
                if (--left == 0) break; /* before the pointers could pass the ends of their arrays */
            }
        }
        y[0] = s0; y[1] = s1; y[2] = s2; y[3] = s3;
        y[4] = s4; y[5] = s5; y[6] = s6; y[7] = s7;
    }
    for (; channels > 0; channels--, x++) {
        for (size_t n = 0; n < copies; n++, w++) {
            float sum = *b++;
            for (size_t p = 0; p < taps->rows; p++) {
                const float *const v = x + p * taps->x_down, *const u = w + p * taps->w_down;
                for (size_t q = 0; q < taps->columns; q++) sum += u[q * taps->w_across] * v[q * taps->x_across];
            }
            *y++ = sum;
        }
    }
}
