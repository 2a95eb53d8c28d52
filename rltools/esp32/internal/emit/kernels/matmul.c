#include <stddef.h>
#include "out_of_line.c"

/* y [rows, columns] = scale * a [rows, depth] * b, whose element (k, j) is b[k * down + j * across]. */
OUT_OF_LINE
static void matmul(float *y, const float *a, const float *b, size_t rows, size_t depth, size_t columns,
                   size_t down, size_t across, float scale)
{
    for (size_t i = 0; i < rows; i++, a += depth) {
        for (size_t j = 0; j < columns; j++) {
            float total = 0.0f;
            for (size_t k = 0; k < depth;) {
                float sum = 0.0f; /* of a part, so that small terms still count */
                for (const size_t stop = depth - k > 128 ? k + 128 : depth; k < stop; k++) {
                    sum += a[k] * b[k * down + j * across];
                }
                total += sum;
            }
            *y++ = scale * total;
        }
    }
}
