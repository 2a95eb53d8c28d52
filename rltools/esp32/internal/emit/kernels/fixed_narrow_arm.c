#include <stddef.h>
#include "fixed_bits.c"
#include "fixed_round.c"

/* The same as the C, a pair at a time. It needs no branch, since a shift by 32 or more gives zero here. */
static inline uint32_t fixed_narrow(int16_t *q, const float *x, size_t count)
{
    const float *const end = x + count / 2 * 2, *at = x;
    const uint32_t last = fixed_bits(x + count - 1);
    uint32_t largest = last << 1 > FIXED_LEAST << 24 ? last << 1 : FIXED_LEAST << 24, a, b, shift, size;
    if (count > 1) __asm__(
        "1:  ldrd  %[a], %[b], [%[at]], #8\n"
        "    cmp   %[largest], %[a], lsl #1\n"
        "    it    lo\n"
        "    lsllo %[largest], %[a], #1\n"
        "    cmp   %[largest], %[b], lsl #1\n"
        "    it    lo\n"
        "    lsllo %[largest], %[b], #1\n"
        "    cmp   %[at], %[end]\n"
        "    bne   1b\n"
        : [largest] "+&r"(largest), [at] "+&r"(at), [a] "=&r"(a), [b] "=&r"(b) : [end] "r"(end) : "cc", "memory");
    const uint32_t top = fixed_top(largest);
    q[count - 1] = (int16_t)fixed_round(last, top + 16);
    if (count > 1) __asm__ volatile(
        "1:  ldrd  %[a], %[b], [%[x]], #8\n"
        "    .irp  v, %[a], %[b]\n"
        "    ubfx  %[shift], \\v, #23, #8\n"
        "    sub   %[shift], %[top], %[shift]\n"
        "    usat  %[shift], #6, %[shift]\n"
        "    orr   %[size], %[sign], \\v, lsl #8\n"
        "    lsr   %[size], %[size], %[shift]\n"
        "    eor   \\v, %[size], \\v, asr #31\n"
        "    add   \\v, \\v, #1\n"
        "    .endr\n"
        "    lsl   %[b], %[b], #15\n"
        "    pkhtb %[a], %[b], %[a], asr #1\n"
        "    str   %[a], [%[q]], #4\n"
        "    cmp   %[x], %[end]\n"
        "    bne   1b\n"
        : [x] "+&r"(x), [q] "+&r"(q), [a] "=&r"(a), [b] "=&r"(b), [shift] "=&r"(shift), [size] "=&r"(size)
        : [end] "r"(end), [top] "r"(top + 16), [sign] "r"(FIXED_SIGN) : "cc", "memory");
    return top;
}
