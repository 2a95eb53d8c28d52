#include <stddef.h>
#include "out_of_line.c"
#include "softmax.c"

/* Row i is the softmax of its first i + 1 elements, and then zeros. y may be x. Returns 0 as softmax does. */
OUT_OF_LINE
static int causal_softmax(float *y, const float *x, size_t rows, size_t columns)
{
    for (size_t i = 0; i < rows; i++, y += columns, x += columns) {
        const size_t visible = i < columns ? i + 1 : columns;
        if (!softmax(y, x, visible)) return 0;
        for (size_t j = visible; j < columns; j++) y[j] = 0.0f;
    }
    return 1;
}
