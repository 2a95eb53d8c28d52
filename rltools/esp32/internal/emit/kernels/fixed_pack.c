#include "fixed_leading_zeros.c"
#include "fixed_number.c"
#include "fixed_store.c"

/* Stores the nearest float, or zero for a subnormal. Returns 0 from 2^127 on. */
static inline int fixed_pack(float *y, struct fixed_number x)
{
    uint32_t bits = 0;
    if (x.value != 0) {
        const uint32_t size = (uint32_t)(x.value < 0 ? -x.value : x.value);
        const int32_t zeros = fixed_leading_zeros(size), field = x.exponent - zeros; /* the leading one adds 1 */
        if ((uint32_t)field < 253) {
            bits = ((uint32_t)x.value & FIXED_SIGN) + ((uint32_t)field << 23) + (((size << zeros >> 7) + 1) >> 1);
        } else if (field > 0) {
            return 0;
        }
    }
    fixed_store(y, bits);
    return 1;
}
