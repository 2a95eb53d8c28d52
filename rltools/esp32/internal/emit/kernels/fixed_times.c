#include "fixed_number.c"
#include "fixed_settle.c"

/* The fraction is between 0 and FIXED_ONE. */
static inline struct fixed_number fixed_times(struct fixed_number x, int32_t fraction)
{
    FIXED_SETTLE(fraction);
    FIXED_SETTLE(x.value);
    x.value = (int32_t)((int64_t)x.value * fraction >> 30);
    return x;
}
