#include <stddef.h>
#include "fixed_bits.c"
#include "fixed_cubic.c"
#include "fixed_likely.c"
#include "fixed_number.c"
#include "fixed_store.c"
#include "out_of_line.c"

/* An activation on one side of zero. The low 9 bits of each quarter's last coefficient are its sign and exponent. */
struct fixed_side {
    const int32_t *table;
    uint32_t end;          /* the bits of the x at which the table ends */
    uint32_t kept, beyond; /* from there on, the result is (x & kept) | beyond */
    uint32_t through_zero; /* 0, or the bits of the x below which the table holds f(x) / x, to keep small results accurate */
};

static inline uint32_t fixed_on_side(uint32_t bits, uint32_t field, const struct fixed_side *side)
{
    const uint32_t mantissa = bits << 8 | FIXED_SIGN;
    uint32_t x = 0, size, exponent;
    if (bits < side->through_zero) {
        if (FIXED_LIKELY(field >= 100)) x = mantissa >> (131 - field);
        else if (field < 8) return 0; /* the result might be subnormal */
        size = (uint32_t)((uint64_t)(uint32_t)fixed_cubic(side->table, x) * mantissa >> 32);
        exponent = ((uint32_t)side->table[3] & 0x1ff) - 126 + field;
    } else if (bits < side->end) {
        if (FIXED_LIKELY(field >= 100)) x = mantissa >> (131 - field);
        const int32_t *const c = side->table + (x >> 25) * 4;
        size = (uint32_t)fixed_cubic(c, x);
        exponent = (uint32_t)c[3] & 0x1ff;
    } else {
        return (bits & side->kept) | side->beyond;
    }
    for (size |= 1; size < FIXED_ONE; size *= 2) exponent--; /* the 1 ends the loop even with a damaged table */
    return (exponent << 23) + (size >> 7);
}

/* Applies an activation in place, to finite values. */
OUT_OF_LINE
static void fixed_curve(float *y, size_t count, const struct fixed_side sides[2])
{
    const struct fixed_side above = sides[0], below = sides[1];
    for (float *const end = y + count; y != end; y++) {
        const uint32_t bits = fixed_bits(y);
        fixed_store(y, bits & FIXED_SIGN ? fixed_on_side(bits, (bits >> 23) - 256, &below) : fixed_on_side(bits, bits >> 23, &above));
    }
}
