#include <stddef.h>
#include "fixed_biased.c"
#include "fixed_plus.c"

/* One projection of a recurrent cell, as fixed_sums() leaves it. */
struct fixed_gates { const int32_t *sums, *rows; int32_t top; };

static inline struct fixed_number fixed_argument(const struct fixed_gates *gates, size_t row)
{
    return fixed_biased(gates->sums[row], gates->rows + 2 * row, gates->top);
}

/* Neither term is clamped, since two huge ones may cancel. */
static inline struct fixed_number fixed_both(const struct fixed_gates *a, const struct fixed_gates *c, size_t row)
{
    return fixed_plus(fixed_argument(a, row), fixed_argument(c, row));
}
