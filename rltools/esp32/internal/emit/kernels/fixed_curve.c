#include <stddef.h>
#include "fixed_bits.c"
#include "fixed_cubic.c"
#include "fixed_number.c"
#include "fixed_store.c"
#include "out_of_line.c"

/* An activation on one side of zero. The low byte of each quarter's last coefficient is its exponent. */
struct fixed_side {
    const int32_t *table;
    uint32_t end;          /* the bits of the x at which the table ends */
    uint32_t kept, beyond; /* from there on, the result is (x & kept) | beyond */
    uint32_t sign;         /* of the results */
    uint32_t through_zero; /* 1 if the first quarter holds f(x) / x, which keeps small results accurate */
};

static inline uint32_t fixed_on_side(uint32_t bits, const struct fixed_side *side)
{
    if (bits >= side->end) return (bits & side->kept) | side->beyond;
    const uint32_t field = bits << 1 >> 24, mantissa = bits << 8 | FIXED_SIGN;
    const uint32_t x = field < 100 ? 0 : mantissa >> (131 - field);
    const int32_t *const c = side->table + (x >> 25) * 4;
    int32_t value = fixed_cubic(c, x);
    uint32_t exponent = (uint32_t)c[3] & 0xff;
    if (x >> 25 < side->through_zero) {
        if (field < 8) return 0;
        value = fixed_high(value, (int32_t)(mantissa >> 1)) * 2;
        exponent += field - 126;
    }
    if (value <= 0) return 0;
    for (; value < FIXED_ONE; value *= 2) exponent--;
    return side->sign + (exponent << 23) + ((uint32_t)value >> 7);
}

/* Applies an activation in place, to finite values. */
OUT_OF_LINE
static void fixed_curve(float *y, size_t count, const struct fixed_side sides[2])
{
    const struct fixed_side above = sides[0], below = sides[1];
    for (float *const end = y + count; y != end; y++) {
        const uint32_t bits = fixed_bits(y);
        fixed_store(y, bits & FIXED_SIGN ? fixed_on_side(bits, &below) : fixed_on_side(bits, &above));
    }
}
