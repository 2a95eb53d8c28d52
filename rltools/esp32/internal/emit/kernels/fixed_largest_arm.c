#include <stddef.h>
#include "fixed_bits.c"

static inline uint32_t fixed_largest(uint32_t largest, const float *x, size_t count)
{
    const float *const end = x + count;
    uint32_t a, b;
    if (count % 2 != 0) {
        a = fixed_bits(x++) << 1;
        if (a > largest) largest = a;
    }
    if (x != end) __asm__(
        "1:  ldrd  %[a], %[b], [%[x]], #8\n"
        "    cmp   %[largest], %[a], lsl #1\n"
        "    it    lo\n"
        "    lsllo %[largest], %[a], #1\n"
        "    cmp   %[largest], %[b], lsl #1\n"
        "    it    lo\n"
        "    lsllo %[largest], %[b], #1\n"
        "    cmp   %[x], %[end]\n"
        "    bne   1b\n"
        : [largest] "+&r"(largest), [x] "+&r"(x), [a] "=&r"(a), [b] "=&r"(b) : [end] "r"(end) : "cc", "memory");
    return largest;
}
