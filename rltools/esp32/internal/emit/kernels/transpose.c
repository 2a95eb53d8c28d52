#include <stddef.h>
#include "out_of_line.c"

/* One of the output's axes, and the step that it takes in the input. */
struct stride { size_t size, step; };

/* The axes run from the last to the first. */
OUT_OF_LINE
static void transpose(float *y, const float *x, const struct stride *axes, size_t rank, size_t rows)
{
    for (size_t row = 0; row < rows; row++) {
        const float *from = x;
        for (size_t axis = 1, rest = row; axis < rank; rest /= axes[axis++].size) {
            from += rest % axes[axis].size * axes[axis].step;
        }
        for (size_t i = 0; i < axes[0].size; i++) *y++ = from[i * axes[0].step];
    }
}
