#include <stddef.h>
#include "fixed_bits.c"
#include "fixed_round.c"

/* This needs no branch, since on ARM a shift by 32 or more gives zero. */
static inline void fixed_narrow(int16_t *q, const float *x, size_t count, uint32_t top)
{
    const float *const end = x + count;
    uint32_t a, b, shift, size;
    if (count % 2 != 0) *q++ = (int16_t)fixed_round(fixed_bits(x++), top + 16);
    if (x != end) __asm__ volatile(
        "1:  ldrd  %[a], %[b], [%[x]], #8\n"
        "    .irp  v, %[a], %[b]\n"
        "    ubfx  %[shift], \\v, #23, #8\n"
        "    sub   %[shift], %[top], %[shift]\n"
        "    usat  %[shift], #6, %[shift]\n"
        "    orr   %[size], %[sign], \\v, lsl #8\n"
        "    lsr   %[size], %[size], %[shift]\n"
        "    eor   \\v, %[size], \\v, asr #31\n"
        "    sub   \\v, \\v, \\v, asr #1\n" /* (v + 1) >> 1 */
        "    strh  \\v, [%[q]], #2\n"
        "    .endr\n"
        "    cmp   %[x], %[end]\n"
        "    bne   1b\n"
        : [x] "+&r"(x), [q] "+&r"(q), [a] "=&r"(a), [b] "=&r"(b), [shift] "=&r"(shift), [size] "=&r"(size)
        : [end] "r"(end), [top] "r"(top + 16), [sign] "r"(FIXED_SIGN) : "cc", "memory");
}
