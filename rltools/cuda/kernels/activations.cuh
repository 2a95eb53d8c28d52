// The activations and their slopes. NaN passes through every one of them.
#pragma once

#include "common.cuh"

// In the order of rltools.Activation.
enum Activation {
    Identity, ReLU, Tanh, Sigmoid, FastTanh, GELURLtools, GELU, GELUTanh,
    ELU, LeakyReLU, SiLU, Softplus, Mish, Softsign,
};

constexpr float leaky_slope = 0.01f;
constexpr float gelu_cubic = 0.044715f;
constexpr float inverse_sqrt_two_pi = 0.3989422804014327f;
// Beyond these limits a gate is exactly 0 or 1. Clamping there keeps inf * 0 out of the formulas.
constexpr float gate_limit = 200.0f;
constexpr float mish_limit = 20.0f;

__device__ inline float sigmoid(float x) { return 1.0f / (1.0f + expf(-x)); }

__device__ inline float sigmoid_slope(float x) {
    float e = expf(-fabsf(x));
    return e / ((1.0f + e) * (1.0f + e));
}

__device__ inline float tanh_slope(float y) { return (1.0f - y) * (1.0f + y); }

__device__ inline float fast_tanh(float x) {
    float c = within(x, 3.0f);
    return within(c * (27.0f + c * c) / (27.0f + 9.0f * c * c), 1.0f);  // rounding can overshoot near 3
}

// The tanh GELUs use (1 + tanh u)/2 = sigmoid(2u), which does not cancel for negative u.
// 2u is gelu_scale * (x + gelu_cubic * x^3).
__device__ inline float gelu_scale(int f) { return (f == GELUTanh ? 4.0f : 2.0f) * inverse_sqrt_two_pi; }

__device__ inline float gelu_exponent(int f, float x) { return gelu_scale(f) * x * fmaf(gelu_cubic * x, x, 1.0f); }

// normal_density corrects for the rounding error of x^2, which the exponential would magnify.
__device__ inline float normal_density(float x) {
    float square = x * x;
    return inverse_sqrt_two_pi * expf(-0.5f * square) * fmaf(-0.5f, fmaf(x, x, -square), 1.0f);
}

// normal_cdf does the same for x/sqrt(2). The logarithmic slope of erfc(z) is close to -2z where that matters.
__device__ inline float normal_cdf(float x) {
    constexpr float high = -0.707106769084930419921875f, low = -1.21016175e-8f;
    float z = x * high, missing = fmaf(x, low, fmaf(x, high, -z)), half = 0.5f * erfcf(z);
    return z > 0.0f ? fmaf(-2.0f * z * missing, half, half) : half;
}

// These functions are not inlined, so that an unrolled epilogue holds only one copy of them.
static __device__ __noinline__ float curve(int f, float x) {
    float bounded = larger(x, -gate_limit);
    switch (f) {
    case Tanh:
        return tanhf(x);
    case Sigmoid:
        return sigmoid(x);
    case FastTanh:
        return fast_tanh(x);
    case GELURLtools:
    case GELUTanh:
        return bounded / (1.0f + expf(-gelu_exponent(f, bounded)));
    case GELU:
        return bounded * normal_cdf(smaller(bounded, gate_limit));
    case ELU:
        return x > 0.0f ? x : expm1f(x);
    case LeakyReLU:
        return x > 0.0f ? x : leaky_slope * x;
    case SiLU:
        return bounded / (1.0f + expf(-bounded));
    case Softplus:
        return larger(x, 0.0f) + log1pf(expf(-fabsf(x)));
    case Mish: {  // with e = exp x and w = e(e+2), the gate tanh(softplus x) is w/(w+2)
        float e = expf(smaller(x, mish_limit)), w = e * (e + 2.0f);
        return bounded * (w / (w + 2.0f));
    }
    default:  // Softsign
        x = within(x, 1e30f);
        return x / (1.0f + fabsf(x));
    }
}

static __device__ __noinline__ float curve_slope(int f, float saved) {
    float y = saved, x = within(saved, gate_limit);
    switch (f) {
    case Tanh:
    case FastTanh:
        return tanh_slope(y);
    case Sigmoid:
        return y * (1.0f - y);
    case GELURLtools:
    case GELUTanh: {
        float u = gelu_exponent(f, x);
        return fmaf(gelu_scale(f) * x * fmaf(3.0f * gelu_cubic * x, x, 1.0f), sigmoid_slope(u), sigmoid(u));
    }
    case GELU:
        return fmaf(x, normal_density(x), normal_cdf(x));
    case ELU:
        return smaller(y, 0.0f) + 1.0f;
    case LeakyReLU:
        return y > 0.0f ? 1.0f : y <= 0.0f ? leaky_slope : y;
    case SiLU:
        return fmaf(x, sigmoid_slope(x), sigmoid(x));
    case Softplus:
        return sigmoid(x);
    case Mish: {  // the gate's slope is 4e(e+1)/(w+2)^2
        x = smaller(x, mish_limit);
        float e = expf(x), w = e * (e + 2.0f);
        return fmaf(4.0f * x, fmaf(e, e, e) / (w + 2.0f), w) / (w + 2.0f);
    }
    default: {  // Softsign
        float d = 1.0f / (1.0f + fabsf(saved));
        return d * d;
    }
    }
}

__device__ inline float activate(int f, float x) {
    return f == Identity ? x : f == ReLU ? larger(x, 0.0f) : curve(f, x);
}

// through returns dy times f's slope. saved is f's input if backend.NeedsInput says so, else its output.
// ReLU selects instead of multiplying, because 0·dy would turn the infinite slope of a following root
// into NaN.
__device__ inline float through(int f, float dy, float saved) {
    if (f == ReLU) return saved > 0.0f ? dy : larger(saved, 0.0f);
    return f == Identity ? dy : dy * curve_slope(f, saved);
}

// store_activated writes f(z) to y and z to pre, which is optional, both from `at` on.
template <int N> __device__ inline void store_activated(int f, float* y, float* pre, long long at, Pack<N> z) {
    if (pre) store<N>(pre + at, z);
    store<N>(y + at, pack_of<N>([&](int k) { return activate(f, z[k]); }));
}
