#include <stddef.h>
#include "fixed_pack.c"
#include "fixed_unpack.c"
#include "fixed_lower.c"

/* x / (1 + |x|), by long division. */
static void fixed_softsign(float *y, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct fixed_number x = fixed_unpack(y + i);
        const int32_t size = (x.value < 0 ? -x.value : x.value) >> 7, one = 1 << 23, above = x.exponent - 127;
        const uint32_t divisor = (uint32_t)(above < 0 ? one + fixed_lower(size, -above) : size + fixed_lower(one, above));
        uint32_t rest = (uint32_t)size, quotient = 0;
        for (int digit = 0; digit < 4; digit++) {
            rest <<= 7;
            quotient = (quotient << 7) + rest / divisor;
            rest %= divisor;
        }
        const struct fixed_number result = {x.value < 0 ? -(int32_t)quotient : (int32_t)quotient, 129 + (above < 0 ? above : 0)};
        (void)fixed_pack(y + i, result);
    }
}
