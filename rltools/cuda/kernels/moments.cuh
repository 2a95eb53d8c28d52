// Means and variances, from sums of the differences from the first element. In float64 these are
// accurate however far the mean is from zero.
#pragma once

#include "columns.cuh"

struct Moments {
    double mean, variance;
};

__device__ inline void add_difference(Sums& sums, float x, float first) {
    double difference = (double)x - first;
    sums.add(difference, difference * difference);
}

__device__ inline Moments moments_of(Sums sums, float first, long long count) {
    double offset = sums.first / count;
    return {first + offset, larger(sums.second / count - offset * offset, 0.0)};
}

template <class T> __device__ inline void column_moments(const ColumnSums& matrix, T* mean, T* variance, const float* x) {
    matrix.run(
        [&](auto l, long long row, long long column, Sums* sums) {
            constexpr int N = decltype(l)::count;
            Pack<N> first = load<N>(x + column), values = load<N>(x + row * matrix.columns + column);
#pragma unroll
            for (int k = 0; k < N; k++) add_difference(sums[k], values[k], first[k]);
        },
        [&](long long column, Sums total) {
            Moments m = moments_of(total, x[column], matrix.rows);
            mean[column] = (T)m.mean;
            variance[column] = (T)m.variance;
        });
}
