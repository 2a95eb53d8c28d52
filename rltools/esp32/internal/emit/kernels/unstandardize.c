#include <stddef.h>
#include <stdint.h>
#include "out_of_line.c"

/*
 * Moves noise to where a standardize layer expects its input. Dividing by the power of two in the
 * precision is exact, so the result does not depend on how the compiler arranges the arithmetic.
 */
OUT_OF_LINE
static void unstandardize(float *x, size_t count, const float *mean, const float *precision, size_t features)
{
    for (size_t i = 0; i < count; i++) {
        union { float value; uint32_t bits; } scale;
        scale.value = precision[i % features];
        scale.bits &= 0x7f800000u;
        x[i] = mean[i % features] + x[i] / scale.value;
    }
}
