#include <stddef.h>
#include "fixed_bits.c"
#include "fixed_settle.c"
#include "fixed_store.c"

/* Unlike copy(), this does not become a memcpy, which may move a byte at a time. */
static inline void fixed_copy(float *y, const float *x, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = fixed_bits(x + i);
        FIXED_SETTLE(bits);
        fixed_store(y + i, bits);
    }
}
