#include <stddef.h>
#include <stdint.h>
#include "out_of_line.c"

OUT_OF_LINE
static void fixed_relu(int32_t *y, size_t count)
{
    for (size_t i = 0; i < count; i++) y[i] = y[i] < 0 ? 0 : y[i];
}
