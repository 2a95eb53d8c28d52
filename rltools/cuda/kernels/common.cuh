// Loops, reductions and NaN-preserving limits that all kernels share.
#pragma once

constexpr int warp_size = 32;
constexpr unsigned whole_warp = 0xffffffffu;

// Steps is a range for a for loop: from `at` up to, but not including, `limit`.
struct Steps {
    long long at, limit, step;

    __device__ Steps begin() const { return *this; }
    __device__ Steps end() const { return *this; }
    __device__ bool operator!=(const Steps&) const { return at < limit; }
    __device__ void operator++() { at += step; }
    __device__ long long operator*() const { return at; }
};

// grid_stride shares 0..n-1 among the threads of a one-dimensional grid:
//     for (long long i : grid_stride(n))
__device__ inline Steps grid_stride(long long n) {
    return {(long long)blockIdx.x * blockDim.x + threadIdx.x, n, (long long)gridDim.x * blockDim.x};
}

// block_stride shares 0..n-1 among the threads of a one-dimensional block.
__device__ inline Steps block_stride(long long n) { return {(long long)threadIdx.x, n, (long long)blockDim.x}; }

struct Division {
    long long quotient, remainder;
};

// divide takes i >= 0 and n > 0. GPUs divide 64-bit integers many times more slowly than 32-bit ones.
__device__ inline Division divide(long long i, long long n) {
    long long quotient = (i | n) >> 32 ? i / n : (long long)((unsigned)i / (unsigned)n);
    return {quotient, i - quotient * n};
}

__device__ inline float not_a_number() { return __uint_as_float(0x7fc00000u); }
__device__ inline float infinity() { return __uint_as_float(0x7f800000u); }

// Unlike fmaxf and fminf, these pass on a NaN in either argument.
template <class T> __device__ inline T larger(T a, T b) { return a > b || a != a ? a : b; }
template <class T> __device__ inline T smaller(T a, T b) { return a < b || a != a ? a : b; }
template <class T> __device__ inline T within(T x, T limit) { return smaller(larger(x, -limit), limit); }

struct Sum {
    template <class T> __device__ T operator()(T a, T b) const { return a + b; }
};
struct Largest {
    template <class T> __device__ T operator()(T a, T b) const { return larger(a, b); }
};
struct Smallest {
    template <class T> __device__ T operator()(T a, T b) const { return smaller(a, b); }
};

// warp_reduce combines values over each group of `lanes` threads, a power of two, and gives each thread its
// group's result. The whole warp must call it.
template <class T, class Combine> __device__ inline T warp_reduce(T value, Combine combine, int lanes = warp_size) {
    for (int gap = lanes / 2; gap > 0; gap /= 2) value = combine(value, __shfl_xor_sync(whole_warp, value, gap));
    return value;
}

// block_reduce gives every thread the block's result. The block is one-dimensional and made of
// whole warps, and all of it must call.
template <class T, class Combine> __device__ inline T block_reduce(T value, Combine combine) {
    __shared__ T of_warp[warp_size];
    value = warp_reduce(value, combine);
    if (blockDim.x == warp_size) return value;
    if (threadIdx.x % warp_size == 0) of_warp[threadIdx.x / warp_size] = value;
    __syncthreads();
    value = of_warp[0];
    for (unsigned warp = 1; warp < blockDim.x / warp_size; warp++) value = combine(value, of_warp[warp]);
    __syncthreads();  // the next call writes of_warp again
    return value;
}

// report_sum writes the sum of the block's values to its element of parts.
__device__ inline void report_sum(double* parts, double value) {
    value = block_reduce(value, Sum{});
    if (threadIdx.x == 0) parts[blockIdx.x] = value;
}

// Pack is N neighbouring floats that move in one access. N is 1, or 4 at a 16-byte boundary.
template <int N> struct Pack {
    float of[N];

    __device__ float& operator[](int k) { return of[k]; }
    __device__ float operator[](int k) const { return of[k]; }
};

__device__ inline Pack<4> unpack(float4 v) { return {{v.x, v.y, v.z, v.w}}; }

template <int N> __device__ inline Pack<N> load(const float* from) {
    if constexpr (N == 4) {
        return unpack(*reinterpret_cast<const float4*>(from));
    } else {
        return {{*from}};
    }
}

template <int N> __device__ inline void store(float* to, Pack<N> p) {
    if constexpr (N == 4) {
        *reinterpret_cast<float4*>(to) = make_float4(p[0], p[1], p[2], p[3]);
    } else {
        *to = p[0];
    }
}

// pack_of returns element(0) to element(N-1).
template <int N, class Element> __device__ inline Pack<N> pack_of(Element element) {
    Pack<N> p;
#pragma unroll
    for (int k = 0; k < N; k++) p[k] = element(k);
    return p;
}

template <int N> struct Lanes {
    static constexpr int count = N;
};

// with_lanes turns a pack's size, as the host chose it, into a constant:
//     with_lanes(lanes, [&](auto l) { constexpr int N = decltype(l)::count; ... });
template <class Body> __device__ inline void with_lanes(long long lanes, Body body) {
    if (lanes == 4) {
        body(Lanes<4>{});
    } else {
        body(Lanes<1>{});
    }
}
