// The kernels of a dynamic convolution, rearranged as weights and back.
#include "common.cuh"

// Sets each block of dst [blocks, c, b, a] from that of src [blocks, a, b, c].
extern "C" __global__ void reverse_axes(long long n, float *dst, const float *src, long long a, long long b, long long c) {
    for (long long i : grid_stride(n)) {
        const Division p = divide(i, a), q = divide(p.quotient, b), r = divide(q.quotient, c);
        dst[i] = src[((r.quotient * a + p.remainder) * b + q.remainder) * c + r.remainder];
    }
}
