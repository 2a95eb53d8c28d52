#include <stddef.h>
#include <stdint.h>
#include "fixed_curve.c"
#include "out_of_line.c"

OUT_OF_LINE
static void fixed_tanh(int32_t *y, size_t count, const int32_t *table, int32_t last)
{
    for (size_t i = 0; i < count; i++) y[i] = fixed_curve(y[i], table, last);
}
