#include <stddef.h>
#include <stdint.h>
#include "fixed_accumulate.c"
#include "out_of_line.c"

/*
 * y = b + (W x >> shift), 32 columns at a time. Nothing overflows for any x: the exporter scales each
 * row so that the magnitudes of each 32 weights add up to less than 2^16, and y stays within 2^30.
 */
OUT_OF_LINE
static void fixed_affine(int32_t *y, const int16_t *x, const int16_t *w, const int32_t *b, size_t inputs,
                         size_t outputs, int shift)
{
    while (inputs > 0) {
        const size_t run = inputs < 32 ? inputs : 32;
        fixed_accumulate(y, x, w, b, run, outputs, shift);
        b = y;
        x += run;
        w += run * outputs;
        inputs -= run;
    }
}
