/*
 * What compiled code expects of libgcc and the C library, which upstream LLVM lacks for Xtensa.
 * For emulation only. There is nothing for double, so an export that used it would not link.
 */
#include <stddef.h>
#include <stdint.h>

void *memcpy(void *to, const void *from, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++) ((char *)to)[i] = ((const char *)from)[i];
    return to;
}

void *memset(void *to, int value, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++) ((char *)to)[i] = (char)value;
    return to;
}

/* QEMU's user mode has no instruction for the high half of a product. */
uint64_t __muldi3(uint64_t a, uint64_t b)
{
    const uint32_t x = (uint32_t)a, y = (uint32_t)b;
    uint32_t x0 = x & 0xFFFF, x1 = x >> 16, y0 = y & 0xFFFF, y1 = y >> 16;
    __asm__("" : "+r"(x0)); /* or LLVM recognises the product, and calls this function for it */
    const uint32_t first = x1 * y0 + (x0 * y0 >> 16), second = x0 * y1 + (first & 0xFFFF);
    const uint32_t high = x1 * y1 + (first >> 16) + (second >> 16);
    return (uint64_t)(high + x * (uint32_t)(b >> 32) + y * (uint32_t)(a >> 32)) << 32 | x * y;
}

/* The instruction set's sequence for a correctly rounded quotient. No convention preserves f0 to f8. */
float __divsf3(float dividend, float divisor)
{
    union {
        float value;
        uint32_t bits;
    } a = {dividend}, b = {divisor}, quotient;
    __asm__("wfr f1, %1\n"
            "wfr f2, %2\n"
            "div0.s f3, f2\n"
            "nexp01.s f4, f2\n"
            "const.s f5, 1\n"
            "maddn.s f5, f4, f3\n"
            "mov.s f6, f3\n"
            "mov.s f7, f2\n"
            "nexp01.s f2, f1\n"
            "maddn.s f6, f5, f6\n"
            "const.s f5, 1\n"
            "const.s f0, 0\n"
            "neg.s f8, f2\n"
            "maddn.s f5, f4, f6\n"
            "maddn.s f0, f8, f3\n"
            "mkdadj.s f7, f1\n"
            "maddn.s f6, f5, f6\n"
            "maddn.s f8, f4, f0\n"
            "const.s f3, 1\n"
            "maddn.s f3, f4, f6\n"
            "maddn.s f0, f8, f6\n"
            "neg.s f2, f2\n"
            "maddn.s f6, f3, f6\n"
            "maddn.s f2, f4, f0\n"
            "addexpm.s f0, f7\n"
            "addexp.s f6, f7\n"
            "divn.s f0, f2, f6\n"
            "rfr %0, f0"
            : "=r"(quotient.bits)
            : "r"(a.bits), "r"(b.bits));
    return quotient.value;
}
