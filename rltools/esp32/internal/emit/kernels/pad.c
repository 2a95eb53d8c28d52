#include <stddef.h>
#include "out_of_line.c"

/* Fills count floats with value, except for x's lines, which begin at start and are stride apart. */
OUT_OF_LINE
static void pad(float *y, const float *x, size_t count, size_t start, size_t stride, size_t lines, size_t length,
                float value)
{
    for (size_t i = 0; i < count; i++) y[i] = value;
    for (size_t line = 0; line < lines; line++) {
        for (size_t i = 0; i < length; i++) y[start + line * stride + i] = *x++;
    }
}
