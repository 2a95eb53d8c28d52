#include <stdint.h>
#include "bits_of.c"

/*
 * sin(x + quarters * pi/2) for any finite x. It replaces sinf and cosf, which in some libraries take
 * 64-bit floats or hundreds of bytes of stack. Whole turns are removed in integers, which -ffast-math leaves alone.
 */
static float turned_sine(float x, uint32_t quarters)
{
    /* The bits of 1/(2 pi), with the binary point after the first word. */
    static const uint32_t per_radian[] = {0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u};
    const uint32_t bits = bits_of(&x), exponent = bits >> 23 & 0xffu;
    if ((bits & 0x7fffffffu) > 0x3f490fdbu) { /* beyond pi/4 */
        /* |x| is mantissa * 2^(exponent - 150), so the bits before these give only whole turns. */
        const uint32_t mantissa = (bits & 0x7fffffu) | 0x800000u, shift = (exponent - 118) % 32;
        const uint32_t *const w = per_radian + (exponent - 118) / 32;
        const uint32_t high = w[0] << shift | w[1] >> 1 >> (31 - shift), low = w[1] << shift | w[2] >> 1 >> (31 - shift);
        const uint64_t turn = (uint64_t)mantissa * low + ((uint64_t)(mantissa * high) << 32);
        const uint32_t centred = (uint32_t)(turn >> 32) + 0x20000000u;
        const float rest = (float)((int32_t)(centred & 0x3fffffffu) - 0x20000000) + (float)(int32_t)((uint32_t)turn >> 16) * (1.0f / 65536);
        x = rest * 1.46291808e-9f; /* 2 pi / 2^32 */
        if (bits >> 31) x = -x;
        quarters += bits >> 31 ? 0u - (centred >> 30) : centred >> 30;
    }
    const float z = x * x;
    const float y = quarters & 1u ? 1.0f - z * (1.0f / 2 - z * (1.0f / 24 - z * (1.0f / 720 - z * (1.0f / 40320))))
                                  : x * (1.0f - z * (1.0f / 6 - z * (1.0f / 120 - z * (1.0f / 5040 - z * (1.0f / 362880)))));
    return quarters & 2u ? -y : y;
}
