/*
 * The libm functions that exports call, good to a few units in the last place. Upstream LLVM has
 * no libm for Xtensa. This one is for emulation only: a board uses its toolchain's.
 * It avoids choosing between two float constants, which LLVM 22 cannot compile for Xtensa.
 */
#include <math.h>
#include <stdint.h>

typedef union {
    float value;
    uint32_t bits;
} word_t;

/* ln 2 in two parts, the first short enough that its multiples are exact. */
#define LN2_HIGH 0.693359375f
#define LN2_LOW -2.12194440e-4f

static float power_of_two(int n) { return (word_t){.bits = (uint32_t)(n + 127) << 23}.value; }

/* Returns exp(r) - 1, where x = n ln 2 + r and r is at most half of ln 2. */
static float reduced_expm1(float x, int *n)
{
    *n = (int)(x * 1.44269504f + __builtin_copysignf(0.5f, x));
    const float r = (x - (float)*n * LN2_HIGH) - (float)*n * LN2_LOW;
    const float tail = 1.f / 24 + r * (1.f / 120 + r * (1.f / 720 + r * (1.f / 5040)));
    return r + r * r * (0.5f + r * (1.f / 6 + r * tail));
}

float expf(float x)
{
    if (!(x < 89)) return x + INFINITY;
    if (x < -104) return 0;
    int n;
    const float e = 1 + reduced_expm1(x, &n);
    return e * power_of_two(n / 2) * power_of_two(n - n / 2);
}

float expm1f(float x)
{
    if (!(fabsf(x) < 17)) return expf(x) - 1;
    int n;
    const float e = reduced_expm1(x, &n), scale = power_of_two(n);
    return e * scale + (scale - 1);
}

float tanhf(float x)
{
    if (fabsf(x) > 10) return __builtin_copysignf(1, x);
    const float e = expm1f(2 * fabsf(x)), t = e / (e + 2);
    return __builtin_copysignf(t, x);
}

float log1pf(float x)
{
    if (!(x >= -1)) return NAN;
    if (x == -1) return -INFINITY;
    if (x == INFINITY || fabsf(x) < 0x1p-25f) return x;
    /* 1 + x = m 2^n with m near 1, and ln m = 2 atanh(s). */
    const word_t u = {1 + x};
    const int n = (int32_t)(u.bits - 0x3F3504F3) >> 23;
    const float f = (word_t){.bits = u.bits - ((uint32_t)n << 23)}.value - 1;
    const float s = f / (2 + f), z = s * s;
    const float series = z * (2.f / 3 + z * (2.f / 5 + z * (2.f / 7 + z * (2.f / 9))));
    const float lost = (x - (u.value - 1)) / u.value;
    return (float)n * LN2_HIGH + (f - (s * (f - series) - (lost + (float)n * LN2_LOW)));
}

static float atan_series(float t)
{
    float series = 0;
    for (int n = 19; n > 1; n -= 2) series = t * t * (1 / (float)n - series);
    return t - t * series;
}

/* For t from 0 to 1. The series serves up to tan(pi/8). */
static float small_atan(float t) { return t > 0.414213562f ? 0.785398163f + atan_series((t - 1) / (t + 1)) : atan_series(t); }

/* Exports never pass it two infinities. */
float atan2f(float y, float x)
{
    const float up = fabsf(y), across = fabsf(x);
    float angle = up + across;
    if (angle > 0) angle = up > across ? 1.57079633f - small_atan(across / up) : small_atan(up / across);
    if ((word_t){x}.bits >> 31) angle = 3.14159265f - angle;
    return __builtin_copysignf(angle, y);
}

float erfcf(float x)
{
    /* A Chebyshev fit of (1 + 2a) exp(a^2) erfc(a) in t, highest power first. */
    static const float fit[] = {
        2.49492836e-05f, -0.000367943304f, -0.00125355499f, 0.00127678872f, 0.00863958477f, -0.00804581171f,
        -0.0542055855f, 0.164053331f, -0.166031314f, -0.0927639039f, 1.27697839f,
    };
    const float a = fabsf(x);
    if (a > 10.1f) return 1 - __builtin_copysignf(1, x);
    const float t = (a - 2) / (a + 2);
    float sum = 0;
    for (unsigned i = 0; i < sizeof fit / sizeof *fit; i++) sum = sum * t + fit[i];
    /* The square of a's first 12 bits is exact, which keeps the far tail accurate. */
    const float high = (word_t){.bits = (word_t){a}.bits & 0xFFFFF000}.value;
    const float tail = sum / (1 + 2 * a) * expf((high - a) * (high + a)) * expf(-high * high);
    return x < 0 ? 2 - tail : tail;
}

float sqrtf(float x)
{
    if (!(x > 0 && x < INFINITY)) return x < 0 ? NAN : x;
    if (x < 0x1p-126f) return sqrtf(x * 0x1p24f) * 0x1p-12f;
    float root = (word_t){.bits = ((word_t){x}.bits >> 1) + 0x1FC00000}.value;
    for (int i = 0; i < 3; i++) root += 0.5f * (x / root - root);
    return root;
}
