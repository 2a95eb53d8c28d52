#include "fixed_likely.c"
#include "fixed_lower.c"
#include "fixed_number.c"

/*
 * Adds a row's bias to its sum, at the coarser of their exponents. The row's first word is the bias. The upper
 * half of its second is the shared exponent at which the two are aligned, and the lower half is the row's own, + 1024.
 */
static inline struct fixed_number fixed_biased(int32_t sum, const int32_t *row, int32_t top)
{
    const int32_t bias = row[0], aligned = row[1] >> 16, own = row[1] & 0xffff, base = top - 1024;
    struct fixed_number y;
    if (FIXED_LIKELY((uint32_t)(top - aligned) < 32)) {
        y.value = sum + (bias >> (top - aligned));
        y.exponent = own + base;
    } else if (top > aligned) {
        y.value = sum;
        y.exponent = own + base;
    } else {
        y.value = fixed_lower(sum, aligned - top) + bias;
        y.exponent = own + aligned - 1024;
    }
    return y;
}
