#include "fixed_likely.c"
#include "fixed_normalize.c"
#include "fixed_number.c"
#include "fixed_store.c"

static inline int fixed_pack_size(float *y, uint32_t sign, uint32_t size, int32_t field)
{
    size = fixed_normalize(size, &field); /* its leading one adds 1 to the field */
    if (FIXED_LIKELY((uint32_t)field < 253)) fixed_store(y, sign + ((uint32_t)field << 23) + (((size >> 7) + 1) >> 1));
    else if (field < 0) fixed_store(y, 0);
    else return 0;
    return 1;
}

/* Stores the nearest float, or zero for a subnormal. Returns 0 from 2^127 on. */
static inline int fixed_pack(float *y, struct fixed_number x)
{
    if (x.value > 0) return fixed_pack_size(y, 0, (uint32_t)x.value, x.exponent);
    if (x.value < 0) return fixed_pack_size(y, FIXED_SIGN, (uint32_t)-x.value, x.exponent);
    fixed_store(y, 0);
    return 1;
}
