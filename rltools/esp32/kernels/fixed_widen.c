#include <stddef.h>
#include <stdint.h>
#include "out_of_line.c"

OUT_OF_LINE
static void fixed_widen(int32_t *y, const int16_t *x, size_t count)
{
    for (size_t i = 0; i < count; i++) y[i] = x[i];
}
