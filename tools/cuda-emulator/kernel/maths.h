// CUDA's maths functions. They are declared here because <math.h> would also claim names that kernels may use.
#pragma once

#define EMULATOR_UNARY(name)                                         \
    inline float name##f(float x) { return __builtin_##name##f(x); } \
    inline float name(float x) { return __builtin_##name##f(x); }    \
    inline double name(double x) { return __builtin_##name(x); }
#define EMULATOR_BINARY(name)                                                    \
    inline float name##f(float x, float y) { return __builtin_##name##f(x, y); } \
    inline float name(float x, float y) { return __builtin_##name##f(x, y); }    \
    inline double name(double x, double y) { return __builtin_##name(x, y); }
#define EMULATOR_ORDER(Result, A, B)                                                      \
    inline Result min(A a, B b) { return (Result)a < (Result)b ? (Result)a : (Result)b; } \
    inline Result max(A a, B b) { return (Result)a > (Result)b ? (Result)a : (Result)b; }
#define EMULATOR_INTEGER(T)                            \
    EMULATOR_ORDER(T, T, T)                            \
    EMULATOR_ORDER(unsigned T, unsigned T, unsigned T) \
    EMULATOR_ORDER(unsigned T, T, unsigned T)          \
    EMULATOR_ORDER(unsigned T, unsigned T, T)          \
    inline T abs(T x) { return x < 0 ? -x : x; }
#define EMULATOR_REAL(T)                                        \
    inline T min(T a, T b) { return fmin(a, b); }               \
    inline T max(T a, T b) { return fmax(a, b); }               \
    inline T abs(T x) { return fabs(x); }                       \
    inline T rsqrt(T x) { return 1 / sqrt(x); }                 \
    inline bool isnan(T x) { return __builtin_isnan(x); }       \
    inline bool isinf(T x) { return __builtin_isinf(x); }       \
    inline bool isfinite(T x) { return __builtin_isfinite(x); } \
    inline bool signbit(T x) { return __builtin_signbit(x); }

namespace {

EMULATOR_UNARY(sqrt)
EMULATOR_UNARY(cbrt)
EMULATOR_UNARY(fabs)
EMULATOR_UNARY(erf)
EMULATOR_UNARY(erfc)
EMULATOR_UNARY(exp)
EMULATOR_UNARY(exp2)
EMULATOR_UNARY(expm1)
EMULATOR_UNARY(log)
EMULATOR_UNARY(log2)
EMULATOR_UNARY(log10)
EMULATOR_UNARY(log1p)
EMULATOR_UNARY(sin)
EMULATOR_UNARY(cos)
EMULATOR_UNARY(tan)
EMULATOR_UNARY(atan)
EMULATOR_UNARY(sinh)
EMULATOR_UNARY(cosh)
EMULATOR_UNARY(tanh)
EMULATOR_UNARY(atanh)
EMULATOR_UNARY(floor)
EMULATOR_UNARY(ceil)
EMULATOR_UNARY(trunc)
EMULATOR_UNARY(round)
EMULATOR_UNARY(rint)
EMULATOR_BINARY(pow)
EMULATOR_BINARY(fmod)
EMULATOR_BINARY(hypot)
EMULATOR_BINARY(atan2)
EMULATOR_BINARY(fmin)
EMULATOR_BINARY(fmax)
EMULATOR_BINARY(copysign)
EMULATOR_BINARY(nextafter)
EMULATOR_INTEGER(int)
EMULATOR_INTEGER(long)
EMULATOR_INTEGER(long long)
EMULATOR_REAL(float)
EMULATOR_REAL(double)

inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline float rsqrtf(float x) { return rsqrt(x); }

// Newton's method. In the tails it solves log erfc(x) = log(1 - |y|), which keeps their precision.
inline double erfinv(double y) {
    const double a = fabs(y), slopeAtZero = 1.1283791670955126;
    if (!(a < 1)) return a == 1 ? y * __builtin_inf() : __builtin_nan("");
    double x = a < 0.5 ? a / slopeAtZero : sqrt(-log(1 - a));
    for (int i = 0; i < 7; i++) {
        const double slope = slopeAtZero * exp(-x * x);
        x += (a < 0.5 ? a - erf(x) : erfc(x) * log(erfc(x) / (1 - a))) / slope;
    }
    return copysign(x, y);
}

}  // namespace
