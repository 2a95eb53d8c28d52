#include "fixed_cubic.c"
#include "fixed_number.c"

/* A sigmoid's distance from its asymptotes, as a fraction. The table ends at the x given, where that is zero. */
struct fixed_tail { const int32_t *table; uint32_t end; };

/* The sigmoid of x, as a fraction. */
static inline int32_t fixed_gate(struct fixed_number x, const struct fixed_tail *tail)
{
    const uint32_t size = (uint32_t)(x.value < 0 ? -x.value : x.value);
    const int32_t up = x.exponent - 130;
    uint32_t at = tail->end;
    if (up <= 0) at = size >> (up > -31 ? -up : 31);
    else if (size == 0) at = 0;
    else if (up < 32 && size <= at >> up) at = size << up;
    FIXED_SETTLE(at);
    int32_t distance = at < tail->end ? fixed_cubic(tail->table + (at >> 25) * 4, at) : 0;
    if (distance < 0) distance = 0;
    return x.value < 0 ? distance : FIXED_ONE - distance;
}
