#include "fixed_lower.c"
#include "fixed_number.c"

/* The sum's exponent is one above the larger, which leaves room for the carry. */
static inline struct fixed_number fixed_plus(struct fixed_number a, struct fixed_number b)
{
    const struct fixed_number upper = a.exponent < b.exponent ? b : a, lower = a.exponent < b.exponent ? a : b;
    const struct fixed_number sum = {
        (upper.value >> 1) + fixed_lower(lower.value, upper.exponent + 1 - lower.exponent), upper.exponent + 1};
    return sum;
}
