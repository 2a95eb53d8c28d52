#include <math.h>
#include <stddef.h>
#include "is_finite.c"
#include "moments.c"
#include "out_of_line.c"

/*
 * Normalises [positions, channels] as a whole. y may be x. The second pass corrects the first, so a
 * mean far larger than the spread does no harm. Returns 0 if the variance is not finite, which
 * dividing by it would hide.
 */
OUT_OF_LINE
static int layer_norm(float *y, const float *x, const float *gamma, const float *beta, size_t positions,
                      size_t channels, float epsilon)
{
    const size_t count = positions * channels;
    const float origin = x[0] + moments(x, count, x[0]).mean;
    const struct moments rest = moments(x, count, origin);
    const float variance = rest.square - rest.mean * rest.mean;
    if (!is_finite(&variance)) return 0;
    const float scale = 1.0f / sqrtf((variance > 0.0f ? variance : 0.0f) + epsilon);
    for (size_t i = 0; i < positions; i++, x += channels, y += channels) {
        for (size_t c = 0; c < channels; c++) y[c] = (x[c] - origin - rest.mean) * scale * gamma[c] + beta[c];
    }
    return 1;
}
