#include <stdint.h>

/*
 * e^x = scale (even + odd) / (even - odd), for |x| up to 87. An activation then needs one division in all,
 * and e^x - 1 does not cancel near 0, where scale is 1 and odd is x.
 */
struct exp_ratio { float scale, even, odd; };

static inline struct exp_ratio exp_ratio(float x)
{
    /* x = n ln 2 + r. The cast rounds, as -ffast-math would undo the adding of a large number. */
    const int32_t biased = (int32_t)(x * 1.44269504f + 127.5f);
    const float n = (float)(biased - 127);
#if defined(__FAST_MATH__)
    volatile /* or the two parts of ln 2 would be joined */
#endif
    const float exact = x - n * 0.693359375f;
    const float r = exact + n * 2.12194440e-4f, z = r * r;
    union { uint32_t bits; float value; } scale;
    scale.bits = (uint32_t)biased << 23;
    const struct exp_ratio e = {scale.value, 2.0f + z * (0.166666254f - z * 0.00276674749f), r}; /* a fit of r / tanh(r / 2) */
    return e;
}
