#include <stdint.h>

/* x is m 2^n with m near 1, and ln m = 2 atanh(s). Some libraries' logf needs 64-bit floats. */
static int function_log(float *y, float x)
{
    if (x <= 0.0f) return 0;
    const int tiny = x < 1e-30f; /* perhaps subnormal */
    union { float value; uint32_t bits; } m;
    m.value = x;
    if (tiny) m.value *= 16777216.0f;
    const uint32_t exponent = (m.bits + 0x004afb0du) >> 23; /* steps up at the root of 2 */
    m.bits -= (exponent - 127u) << 23;
    const float n = (float)((int32_t)exponent - 127 - 24 * tiny), s = (m.value - 1.0f) / (m.value + 1.0f), z = s * s;
    *y = n * 0.693147181f + 2.0f * s * (1.0f + z * (1.0f / 3 + z * (1.0f / 5 + z * (1.0f / 7 + z * (1.0f / 9)))));
    return 1;
}
