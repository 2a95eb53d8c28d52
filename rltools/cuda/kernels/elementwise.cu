// The operations that treat each element alone. Parameters of the last axis are [features].
#include "activations.cuh"

template <int N, class F, class... Packs> __device__ inline Pack<N> apply(F f, long long at, Packs... packs) {
    Pack<N> result;
#pragma unroll
    for (int k = 0; k < N; k++) result[k] = f(at + k, packs[k]...);
    return result;
}

template <int N, class F, class... In> __device__ inline void map_packs(long long n, float* y, F f, In... in) {
    for (long long i : grid_stride(n / N)) store<N>(y + i * N, apply<N>(f, i * N, load<N>(in + i * N)...));
}

// map sets y[i] to f(i, in[i]...). y may be any of the inputs.
template <class F, class... In> __device__ inline void map(long long lanes, long long n, float* y, F f, In... in) {
    if (lanes == 4) {
        map_packs<4>(n, y, f, in...);
    } else {
        map_packs<1>(n, y, f, in...);
    }
}

__device__ inline float or_one(float x) { return x == 0.0f ? 1.0f : x; }

extern "C" __global__ void blend(long long lanes, long long n, float* y, const float* x, double a, double b) {
    map(lanes, n, y, [=](long long, float x, float y) { return (float)a * x + (float)b * y; }, x, y);
}

extern "C" __global__ void blend_factors(long long lanes, long long n, float* y, const float* x, double a, double b) {
    map(lanes, n, y, [=](long long, float x, float y) {
        return x == 0.0f && y == 0.0f ? y : (float)a * or_one(x) + (float)b * or_one(y);
    }, x, y);
}

extern "C" __global__ void activate_forward(long long lanes, long long n, float* y, const float* x, long long f) {
    map(lanes, n, y, [=](long long, float x) { return activate((int)f, x); }, x);
}

extern "C" __global__ void activate_backward(long long lanes, long long n, float* dx, const float* dy, const float* saved,
                                             long long f) {
    map(lanes, n, dx, [=](long long, float dy, float saved) { return through((int)f, dy, saved); }, dy, saved);
}

extern "C" __global__ void add_activate(long long lanes, long long n, float* y, float* pre, const float* a, const float* b,
                                        long long f) {
    with_lanes(lanes, [&](auto l) {
        constexpr int N = decltype(l)::count;
        for (long long i : grid_stride(n / N)) {
            Pack<N> left = load<N>(a + i * N), right = load<N>(b + i * N);
            store_activated<N>((int)f, y, pre, i * N, pack_of<N>([&](int k) { return left[k] + right[k]; }));
        }
    });
}

extern "C" __global__ void multiply_elements(long long lanes, long long n, float* y, const float* a, const float* b,
                                             double scale) {
    map(lanes, n, y, [=](long long, float a, float b) { return a * b * (float)scale; }, a, b);
}

extern "C" __global__ void round_bfloat16(long long lanes, long long n, float* y, const float* x) {
    map(lanes, n, y, [](long long, float x) {
        const unsigned bits = __float_as_uint(x);
        return x != x ? x : __uint_as_float((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000);
    }, x);
}

extern "C" __global__ void divide_elements(long long lanes, long long n, float* y, const float* a, const float* b) {
    map(lanes, n, y, [](long long, float a, float b) { return a / b; }, a, b);
}

extern "C" __global__ void scale_shift(long long lanes, long long n, float* y, const float* x, const float* scale,
                                       const float* shift, long long features) {
    map(lanes, n, y, [=](long long i, float x) {
        long long j = divide(i, features).remainder;
        return shift ? x * scale[j] + shift[j] : x * scale[j];
    }, x);
}

extern "C" __global__ void clip_forward(long long lanes, long long n, float* y, const float* x, const float* low,
                                        const float* high, long long features) {
    map(lanes, n, y, [=](long long i, float x) {
        long long j = divide(i, features).remainder;
        if (low) x = larger(x, low[j]);
        return high ? smaller(x, high[j]) : x;
    }, x);
}

extern "C" __global__ void clip_backward(long long lanes, long long n, float* dx, const float* dy, const float* x,
                                         const float* y) {
    map(lanes, n, dx, [](long long, float dy, float x, float y) { return x < y || x > y ? 0.0f : dy; }, dy, x, y);
}

extern "C" __global__ void standardize_forward(long long lanes, long long n, float* y, const float* x, const float* mean,
                                               const float* precision, long long features, double limit) {
    map(lanes, n, y, [=](long long i, float x) {
        long long j = divide(i, features).remainder;
        return within((x - mean[j]) * or_one(precision[j]), (float)limit);
    }, x);
}

extern "C" __global__ void standardize_backward(long long lanes, long long n, float* dx, const float* dy, const float* x,
                                                const float* mean, const float* precision, long long features, double limit) {
    map(lanes, n, dx, [=](long long i, float dy, float x) {
        long long j = divide(i, features).remainder;
        float scale = or_one(precision[j]);
        return fabsf((x - mean[j]) * scale) > (float)limit ? 0.0f : dy * scale;
    }, dy, x);
}
