#include <stddef.h>
#include <stdint.h>
#include "out_of_line.c"

/* Draws numbers in [-1, 1). Nothing rounds, so every processor draws the same ones. */
OUT_OF_LINE
static void fill_noise(float *x, size_t count, uint32_t *seed)
{
    for (size_t i = 0; i < count; i++) {
        *seed = *seed * 1664525u + 1013904223u;
        x[i] = (float)((int32_t)(*seed >> 16) - 32768) / 32768.0f;
    }
}
