// The part of CUDA C++ that our kernels use, for g++. It has no atomics, which on floats give different bits on each run.
#pragma once

#include "abi.h"
#include "maths.h"

#define __global__
#define __device__
#define __shared__ static  // one block runs at a time
#define __align__(n) __attribute__((aligned(n)))
#define __launch_bounds__(...)  // the driver reads them from the PTX
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __restrict__  // g++ would take it to mean that other threads write nothing during a barrier

#define EMULATOR_SITE const char *file = __builtin_FILE(), int line = __builtin_LINE()
#define EMULATOR_VECTORS(T)                              \
    struct alignas(2 * sizeof(T)) T##2 { T x, y; };      \
    struct alignas(16) T##4 { T x, y, z, w; };           \
    inline T##2 make_##T##2(T x, T y) { return {x, y}; } \
    inline T##4 make_##T##4(T x, T y, T z, T w) { return {x, y, z, w}; }

namespace {

using size_t = unsigned long;
using ptrdiff_t = long;
constexpr int warpSize = 32;

EMULATOR_VECTORS(float)
EMULATOR_VECTORS(double)
EMULATOR_VECTORS(int)

inline void __syncthreads(EMULATOR_SITE) { emulator::barrier(file, line); }
inline void __syncwarp(unsigned mask = ~0u, EMULATOR_SITE) { emulator::exchange(mask, 0, 0, file, line); }

// A lane whose source lies beyond its group of `width` lanes keeps its own value.
template <class T> T emulatorShuffle(unsigned mask, T value, unsigned source, int width, const char *file, int line) {
    static_assert(sizeof(T) <= sizeof(emulator::Word));
    const unsigned lane = emulator::lane();
    emulator::Word word = 0;
    __builtin_memcpy(&word, &value, sizeof value);
    word = emulator::exchange(mask, word, source > (lane | (width - 1)) ? lane : source, file, line);
    __builtin_memcpy(&value, &word, sizeof value);
    return value;
}
template <class T> T __shfl_sync(unsigned mask, T value, int source, int width = 32, EMULATOR_SITE) {
    return emulatorShuffle(mask, value, (emulator::lane() & -width) | (source & (width - 1)), width, file, line);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32, EMULATOR_SITE) {
    return emulatorShuffle(mask, value, emulator::lane() ^ (bits & 31), width, file, line);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32, EMULATOR_SITE) {
    return emulatorShuffle(mask, value, emulator::lane() + (delta & 31), width, file, line);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32, EMULATOR_SITE) {
    const unsigned lane = emulator::lane();
    delta &= 31;
    return emulatorShuffle(mask, value, (lane & (width - 1)) < delta ? lane : lane - delta, width, file, line);
}

template <class T> T __ldg(const T *address) { return *address; }

inline unsigned __umulhi(unsigned a, unsigned b) { return emulator::Word(a) * b >> 32; }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }

}  // namespace
