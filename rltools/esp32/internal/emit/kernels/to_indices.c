#include <stddef.h>
#include <stdint.h>
#include "out_of_line.c"

/* Turns noise into whole numbers below classes. Nothing rounds. */
OUT_OF_LINE
static void to_indices(float *x, size_t count, uint32_t classes)
{
    for (size_t i = 0; i < count; i++) x[i] = (float)((uint32_t)(x[i] * 32768.0f + 32768.0f) % classes);
}
