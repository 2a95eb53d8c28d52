// Pooling. In the gradients each input cell collects from the windows that cover it, so no two threads write to one place.
#include "columns.cuh"
#include "images.cuh"

struct Axis {
    long long in, out, kernel, stride, padding;

    // cells returns the input cells of an output's window.
    __device__ Steps cells(long long output) const {
        long long start = output * stride - padding;
        return {larger(start, 0LL), smaller(start + kernel, in), 1};
    }

    // windows returns the outputs whose windows cover an input cell.
    __device__ Steps windows(long long input) const {
        long long first = divide(larger(input + padding - kernel + stride, 0LL), stride).quotient;
        return {first, smaller(divide(input + padding, stride).quotient + 1, out), 1};
    }
};

struct Window {
    Axis down, across;
    long long channels;

    __device__ Extent in() const { return {down.in, across.in, channels}; }
    __device__ Extent out() const { return {down.out, across.out, channels}; }
};

#define WINDOW_PARAMETERS                                                                                       \
    long long height, long long out_height, long long kernel_y, long long stride_y, long long padding_y,        \
        long long width, long long out_width, long long kernel_x, long long stride_x, long long padding_x,      \
        long long channels
#define WINDOW {{height, out_height, kernel_y, stride_y, padding_y}, {width, out_width, kernel_x, stride_x, padding_x}, channels}

extern "C" __global__ void max_pool(long long lanes, long long n, float* y, const float* x, WINDOW_PARAMETERS) {
    Window w = WINDOW;
    each_cell(lanes, n, y, w.out(), [&](auto l, Cell c) {
        constexpr int N = decltype(l)::count;
        Pack<N> most = pack_of<N>([](int) { return -infinity(); });
        for (long long i : w.down.cells(c.row)) {
            for (long long j : w.across.cells(c.column)) {
                Pack<N> values = load<N>(x + w.in().at(c, i, j));
                most = pack_of<N>([&](int k) { return larger(most[k], values[k]); });
            }
        }
        return most;
    });
}

// contenders has a bit set for each lane in which x equals the maximum or is NaN.
template <int N> __device__ inline unsigned contenders(Pack<N> x, Pack<N> most) {
    unsigned bits = 0;
#pragma unroll
    for (int k = 0; k < N; k++) bits |= (x[k] == most[k] || x[k] != x[k]) << k;
    return bits;
}

extern "C" __global__ void max_pool_backward(long long lanes, long long n, float* dx, const float* dy, const float* x,
                                             const float* y, WINDOW_PARAMETERS) {
    Window w = WINDOW;
    each_cell(lanes, n, dx, w.in(), [&](auto l, Cell c) {
        constexpr int N = decltype(l)::count;
        Pack<N> own = load<N>(x + w.in().at(c, c.row, c.column)), sum = {};
        Steps output_columns = w.across.windows(c.column);
        for (long long row : w.down.windows(c.row)) {
            for (long long column : output_columns) {
                Pack<N> most = load<N>(y + w.out().at(c, row, column));
                Steps rows = w.down.cells(row), columns = w.across.cells(column);
                // The first of several tied cells wins. Searching backwards, each of the others
                // stops at the one before it.
                unsigned wins = contenders(own, most);
                for (long long i = c.row; wins && i >= rows.at; i--) {
                    for (long long j = (i == c.row ? c.column : columns.limit) - 1; wins && j >= columns.at; j--) {
                        wins &= ~contenders(load<N>(x + w.in().at(c, i, j)), most);
                    }
                }
                if (!wins) continue;
                Pack<N> gradient = load<N>(dy + w.out().at(c, row, column));
                sum = pack_of<N>([&](int k) { return wins >> k & 1 ? sum[k] + gradient[k] : sum[k]; });
            }
        }
        return sum;
    });
}

// weighted_sum sums line by line, which keeps the rounding of a large rectangle small.
template <int N> __device__ inline Pack<N> weighted_sum(const float* x, Extent extent, Cell c, Steps rows, Steps columns, float weight) {
    Pack<N> sum = {};
    for (long long i : rows) {
        Pack<N> line = {};
        for (long long j : columns) add_weighted(line, weight, load<N>(x + extent.at(c, i, j)));
        add_weighted(sum, 1.0f, line);
    }
    return sum;
}

extern "C" __global__ void average_pool(long long lanes, long long n, float* y, const float* x, double share, WINDOW_PARAMETERS) {
    Window w = WINDOW;
    each_cell(lanes, n, y, w.out(), [&](auto l, Cell c) {
        return weighted_sum<decltype(l)::count>(x, w.in(), c, w.down.cells(c.row), w.across.cells(c.column), (float)share);
    });
}

// average_large_windows gives a block to each tile of an output cell's channels. The grid is [tiles, cells].
extern "C" __global__ void average_large_windows(long long lanes, long long cells, float* y, const float* x, double share,
                                                 WINDOW_PARAMETERS) {
    Window w = WINDOW;
    with_lanes(lanes, [&](auto l) {
        constexpr int N = decltype(l)::count;
        for (long long cell : Steps{blockIdx.y, cells, gridDim.y}) {
            Cell c = w.out().cell(cell * channels);
            Steps rows = w.down.cells(c.row), columns = w.across.cells(c.column);
            long long across = columns.limit - columns.at;
            auto add = [&](long long tap, long long channel, Sums* sums) {
                Division at = divide(tap, across);
                Pack<N> values = load<N>(x + w.in().at(c, rows.at + at.quotient, columns.at + at.remainder) + channel);
#pragma unroll
                for (int k = 0; k < N; k++) sums[k].first += values[k];
            };
            sum_tile<N>(blockIdx.x, channels, {threadIdx.y, (rows.limit - rows.at) * across, blockDim.y}, add,
                        [&](long long channel, Sums total) { y[cell * channels + channel] = (float)(total.first * share); });
        }
    });
}

extern "C" __global__ void average_pool_backward(long long lanes, long long n, float* dx, const float* dy, double share,
                                                 WINDOW_PARAMETERS) {
    Window w = WINDOW;
    each_cell(lanes, n, dx, w.in(), [&](auto l, Cell c) {
        return weighted_sum<decltype(l)::count>(dy, w.out(), c, w.down.windows(c.row), w.across.windows(c.column), (float)share);
    });
}
