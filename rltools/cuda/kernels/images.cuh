// Positions in images [images, height, width, channels].
#pragma once

#include "common.cuh"

struct Cell {
    long long image, row, column, channel;
};

struct Extent {
    long long height, width, channels;

    __device__ Cell cell(long long at) const {
        Division channel = divide(at, channels), column = divide(channel.quotient, width), row = divide(column.quotient, height);
        return {row.quotient, row.remainder, column.remainder, channel.remainder};
    }

    // at returns the offset of the given row and column, in c's image and channel.
    __device__ long long at(const Cell& c, long long row, long long column) const {
        return ((c.image * height + row) * width + column) * channels + c.channel;
    }
};

// each_cell sets each pack of y, which has n elements, to value(Lanes, cell).
template <class Value> __device__ inline void each_cell(long long lanes, long long n, float* y, Extent extent, Value value) {
    with_lanes(lanes, [&](auto l) {
        constexpr int N = decltype(l)::count;
        for (long long i : grid_stride(n / N)) store<N>(y + i * N, value(l, extent.cell(i * N)));
    });
}

template <int N> __device__ inline void add_weighted(Pack<N>& sum, float weight, Pack<N> term) {
    sum = pack_of<N>([&](int k) { return fmaf(weight, term[k], sum[k]); });
}
