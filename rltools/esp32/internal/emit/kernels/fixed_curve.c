#include <stddef.h>
#include "fixed_bits.c"
#include "fixed_cubic.c"
#include "fixed_number.c"
#include "fixed_store.c"
#include "out_of_line.c"

/* An activation on one side of zero. The low 9 bits of each quarter's last coefficient are its sign and exponent. */
struct fixed_side {
    const int32_t *table;
    uint32_t end;          /* the bits of the x at which the table ends */
    uint32_t kept, beyond; /* from there on, the result is (x & kept) | beyond */
    uint32_t through_zero; /* 1 if the first quarter holds f(x) / x, which keeps small results accurate */
};

static inline uint32_t fixed_on_side(uint32_t bits, const struct fixed_side *side)
{
    if (bits >= side->end) return (bits & side->kept) | side->beyond;
    const uint32_t field = bits << 1 >> 24, mantissa = bits << 8 | FIXED_SIGN;
    uint32_t x = 0;
    if (field >= 100) x = mantissa >> (131 - field);
    else if (field < 8 && side->through_zero) return 0; /* the result might be subnormal */
    const int32_t *const c = side->table + (x >> 25) * 4;
    int32_t value = fixed_cubic(c, x);
    uint32_t exponent = (uint32_t)c[3] & 0x1ff;
    if (x >> 25 < side->through_zero) {
        value = fixed_high(value, (int32_t)(mantissa >> 1)) * 2;
        exponent += field - 126;
    }
    uint32_t size = (uint32_t)value | 1; /* so that even a damaged table ends the loop */
    for (; size < FIXED_ONE; size *= 2) exponent--;
    return (exponent << 23) + (size >> 7);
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
