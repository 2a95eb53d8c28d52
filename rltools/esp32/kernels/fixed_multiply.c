#include <stdint.h>

/* v * factor / FIXED_ONE, in halves: some of the chips have no 64-bit product. */
static inline int32_t fixed_multiply(int32_t v, int32_t factor)
{
    const int32_t v_high = v >> 15, v_low = v & 0x7fff, high = factor >> 15, low = factor & 0x7fff;
    return v_high * high + ((v_high * low + v_low * high + 0x4000) >> 15);
}
