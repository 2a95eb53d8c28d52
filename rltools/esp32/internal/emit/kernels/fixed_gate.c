#include "fixed_cubic.c"
#include "fixed_likely.c"
#include "fixed_number.c"

/* A sigmoid's distance from its limits, as a fraction. From FIXED_FAR on it has 10 more bits, and from end on it is zero. */
struct fixed_tail { const int32_t *table; uint32_t end; };
#define FIXED_FAR (8u << 27)

/* Returns |x| with 27 fractional bits, or something beyond every table. */
static inline uint32_t fixed_position(struct fixed_number x)
{
    const uint32_t size = (uint32_t)(x.value < 0 ? -x.value : x.value);
    const int32_t up = x.exponent - 130;
    uint32_t at = UINT32_MAX;
    if (FIXED_LIKELY((uint32_t)-up < 32)) at = size >> -up;
    else if (up < 0 || size == 0) at = 0;
    else if (up < 32 && size <= at >> up) at = size << up;
    FIXED_SETTLE(at);
    return at;
}

static inline int32_t fixed_distance(uint32_t at, const struct fixed_tail *tail)
{
    const int32_t distance = FIXED_LIKELY(at < tail->end) ? fixed_cubic(tail->table + (at >> 25) * 4, at) : 0;
    return FIXED_LIKELY(distance >= 0) ? distance : 0;
}

/* The sigmoid of x, as a fraction. */
static inline int32_t fixed_gate(struct fixed_number x, const struct fixed_tail *tail)
{
    const uint32_t at = fixed_position(x);
    int32_t distance = fixed_distance(at, tail);
    if (!FIXED_LIKELY(at < FIXED_FAR)) distance = (distance + 512) >> 10;
    return x.value < 0 ? distance : FIXED_ONE - distance;
}
