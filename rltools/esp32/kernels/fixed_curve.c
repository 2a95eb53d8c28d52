#include <stdint.h>
#include "fixed_multiply.c"

/*
 * Interpolates an odd function that levels off. x has the exponent -20 and the result -30.
 * The table holds the function at 0, 1/32, ... last/32.
 */
static int32_t fixed_curve(int32_t x, const int32_t *table, int32_t last)
{
    const int32_t magnitude = x < 0 ? -x : x, i = magnitude >> 15;
    const int32_t y = i < last ? table[i] + fixed_multiply(table[i + 1] - table[i], (magnitude & 0x7fff) << 15) : table[last];
    return x < 0 ? -y : y;
}
