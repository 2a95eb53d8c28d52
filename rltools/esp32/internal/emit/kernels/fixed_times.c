#include "fixed_number.c"

/* The fraction is between 0 and FIXED_ONE. */
static inline struct fixed_number fixed_times(struct fixed_number x, int32_t fraction)
{
    x.value = (int32_t)((int64_t)x.value * fraction >> 30);
    return x;
}
