#include <stddef.h>
#include "copy.c"
#include "is_finite.c"
#include "out_of_line.c"

/* Returns 0 for an index that is not a whole number below classes. */
OUT_OF_LINE
static int embedding(float *y, const float *indices, size_t count, const float *table, size_t classes, size_t units)
{
    for (size_t i = 0; i < count; i++) {
        if (!is_finite(indices + i) || indices[i] < 0.0f || indices[i] >= (float)classes) return 0;
        const size_t row = (size_t)indices[i];
        if ((float)row < indices[i]) return 0;
        copy(y + i * units, table + row * units, units);
    }
    return 1;
}
