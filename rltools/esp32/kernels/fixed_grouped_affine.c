#include <stddef.h>
#include <stdint.h>
#include "fixed_affine.c"
#include "out_of_line.c"

/* fixed_affine for several groups, whose operands follow one another. inputs and outputs are those of one. */
OUT_OF_LINE
static void fixed_grouped_affine(int32_t *y, const int16_t *x, const int16_t *w, const int32_t *b, size_t inputs,
                                 size_t outputs, int shift, size_t groups)
{
    for (; groups > 0; groups--, y += outputs, x += inputs, w += inputs * outputs, b += outputs) {
        fixed_affine(y, x, w, b, inputs, outputs, shift);
    }
}
