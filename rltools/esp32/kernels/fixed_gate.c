#include <stdint.h>
#include "fixed_clamp.c"
#include "fixed_curve.c"

/* sigmoid(x) = 1/2 + tanh(x/2) / 2 */
static inline int32_t fixed_gate(int32_t x, const int32_t *table, int32_t last)
{
    return FIXED_ONE / 2 + fixed_curve(x / 2, table, last) / 2;
}
