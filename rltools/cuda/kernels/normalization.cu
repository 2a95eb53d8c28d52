// Batch normalisation, on a matrix [cells, channels], and layer normalisation, on [samples, size].
#include "activations.cuh"
#include "moments.cuh"
#include "teams.cuh"

// precision is the inverse of the standard deviation.
__device__ inline float precision(float variance, double epsilon) { return 1.0f / sqrtf(variance + (float)epsilon); }

// inner_gradient returns the gradient with respect to the activation's input.
template <int N> __device__ inline Pack<N> inner_gradient(long long f, const float* dy, const float* saved, long long at) {
    Pack<N> outer = load<N>(dy + at);
    if (f == Identity) return outer;
    Pack<N> kept = load<N>(saved + at);
    return pack_of<N>([&](int k) { return through((int)f, outer[k], kept[k]); });
}

template <int N> __device__ inline Pack<N> channel_gain(const float* gamma, const float* variance, double epsilon, long long channel) {
    return pack_of<N>([&](int k) { return gamma[channel + k] * precision(variance[channel + k], epsilon); });
}

__device__ inline void add_to(float* optional, long long at, double term) {
    if (optional) optional[at] += (float)term;
}

extern "C" __global__ void measure_channels(long long pending, long long lanes, long long cells, long long channels, Sums* partials,
                                            float* mean, float* variance, const float* x) {
    column_moments({pending, lanes, cells, channels, partials}, mean, variance, x);
}

extern "C" __global__ void normalize_channels(long long lanes, long long cells, long long channels, float* y, float* pre,
                                              const float* x, const float* mean, const float* variance, const float* gamma,
                                              const float* beta, double epsilon, long long f) {
    with_lanes(lanes, [&](auto l) {
        constexpr int N = decltype(l)::count;
        long long channel = tile_column<N>(blockIdx.x);
        if (channel >= channels) return;
        Pack<N> centre = load<N>(mean + channel), gain = channel_gain<N>(gamma, variance, epsilon, channel), shift = load<N>(beta + channel);
        for (long long cell : slice_rows(cells)) {
            long long at = cell * channels + channel;
            Pack<N> in = load<N>(x + at);
            store_activated<N>((int)f, y, pre, at, pack_of<N>([&](int k) { return fmaf(in[k] - centre[k], gain[k], shift[k]); }));
        }
    });
}

// With g the inner gradient, this sums g and g(x - mean). drift, optional, is [2, channels]: the
// correction to g for the batch statistics is drift[0] + drift[1](x - mean).
extern "C" __global__ void sum_channel_gradients(long long pending, long long lanes, long long cells, long long channels,
                                                 Sums* partials, float* d_gamma, float* d_beta, float* drift, const float* dy,
                                                 const float* saved, const float* x, const float* mean, const float* variance,
                                                 double epsilon, long long f) {
    ColumnSums{pending, lanes, cells, channels, partials}.run(
        [&](auto l, long long cell, long long channel, Sums* sums) {
            constexpr int N = decltype(l)::count;
            long long at = cell * channels + channel;
            Pack<N> in = load<N>(x + at), centre = load<N>(mean + channel), g = inner_gradient<N>(f, dy, saved, at);
#pragma unroll
            for (int k = 0; k < N; k++) sums[k].add(g[k], (double)g[k] * (in[k] - centre[k]));
        },
        [&](long long channel, Sums total) {
            double p = precision(variance[channel], epsilon);
            add_to(d_gamma, channel, total.second * p);
            add_to(d_beta, channel, total.first);
            if (!drift) return;
            drift[channel] = (float)(total.first / cells);
            drift[channels + channel] = (float)(total.second * p * p / cells);
        });
}

// Without drift the statistics are constants.
extern "C" __global__ void channels_backward(long long lanes, long long cells, long long channels, float* dx, const float* gamma,
                                             const float* drift, const float* dy, const float* saved, const float* x,
                                             const float* mean, const float* variance, double epsilon, long long f) {
    with_lanes(lanes, [&](auto l) {
        constexpr int N = decltype(l)::count;
        long long channel = tile_column<N>(blockIdx.x);
        if (channel >= channels) return;
        Pack<N> centre = load<N>(mean + channel), gain = channel_gain<N>(gamma, variance, epsilon, channel), level = {}, tilt = {};
        if (drift) {
            level = load<N>(drift + channel);
            tilt = load<N>(drift + channels + channel);
        }
        for (long long cell : slice_rows(cells)) {
            long long at = cell * channels + channel;
            Pack<N> in = drift ? load<N>(x + at) : Pack<N>{}, g = inner_gradient<N>(f, dy, saved, at);
            store<N>(dx + at, pack_of<N>([&](int k) {
                return gain[k] * (drift ? g[k] - level[k] - tilt[k] * (in[k] - centre[k]) : g[k]);
            }));
        }
    });
}

extern "C" __global__ void __launch_bounds__(largest_team)
    normalize_samples(long long team_size, long long samples, long long size, long long lanes, long long channels, float* y, float* pre,
                      const float* x, float* mean, float* variance, const float* gamma, const float* beta, double epsilon, long long f) {
    with_lanes(lanes, [&](auto l) {
        constexpr int N = decltype(l)::count;
        each_row(team_size, samples, [&](Team team) {
            long long start = team.row * size;
            float first = team.busy ? x[start] : 0.0f;
            Sums sums = {};
            for (long long i : team.share(size / N)) {
                Pack<N> in = load<N>(x + start + i * N);
#pragma unroll
                for (int k = 0; k < N; k++) add_difference(sums, in[k], first);
            }
            Moments m = moments_of({team.reduce(sums.first, Sum{}), team.reduce(sums.second, Sum{})}, first, size);
            __syncwarp();  // y may be x, whose first element the whole team reads
            float centre = (float)m.mean, spread = (float)m.variance, p = precision(spread, epsilon);
            if (team.leads()) {
                mean[team.row] = centre;
                variance[team.row] = spread;
            }
            for (long long i : team.share(size / N)) {
                long long at = start + i * N, channel = divide(i * N, channels).remainder;
                Pack<N> in = load<N>(x + at), gain = load<N>(gamma + channel), shift = load<N>(beta + channel);
                store_activated<N>((int)f, y, pre, at, pack_of<N>([&](int k) { return fmaf((in[k] - centre) * p, gain[k], shift[k]); }));
            }
        });
    });
}

extern "C" __global__ void sum_sample_gradients(long long pending, long long lanes, long long cells, long long channels,
                                                Sums* partials, long long positions, float* d_gamma, float* d_beta, const float* dy,
                                                const float* saved, const float* x, const float* mean, const float* variance,
                                                double epsilon, long long f) {
    ColumnSums{pending, lanes, cells, channels, partials}.run(
        [&](auto l, long long cell, long long channel, Sums* sums) {
            constexpr int N = decltype(l)::count;
            long long at = cell * channels + channel, sample = divide(cell, positions).quotient;
            float centre = mean[sample], p = precision(variance[sample], epsilon);
            Pack<N> in = load<N>(x + at), g = inner_gradient<N>(f, dy, saved, at);
#pragma unroll
            for (int k = 0; k < N; k++) sums[k].add(g[k], g[k] * ((in[k] - centre) * p));
        },
        [&](long long channel, Sums total) {
            add_to(d_gamma, channel, total.second);
            add_to(d_beta, channel, total.first);
        });
}

// With h = gamma g and z the standardized input, dx = (h - mean(h) - z mean(hz)) precision.
extern "C" __global__ void __launch_bounds__(largest_team)
    samples_backward(long long team_size, long long samples, long long size, long long lanes, long long channels, float* dx,
                     const float* gamma, const float* dy, const float* saved, const float* x, const float* mean, const float* variance,
                     double epsilon, long long f) {
    with_lanes(lanes, [&](auto l) {
        constexpr int N = decltype(l)::count;
        each_row(team_size, samples, [&](Team team) {
            long long start = team.row * size;
            float centre = mean[team.row], p = precision(variance[team.row], epsilon);
            Sums sums = {};
            for (long long i : team.share(size / N)) {  // leaves h in dx
                long long at = start + i * N;
                Pack<N> g = inner_gradient<N>(f, dy, saved, at), in = load<N>(x + at);
                Pack<N> gain = load<N>(gamma + divide(i * N, channels).remainder), h = pack_of<N>([&](int k) { return gain[k] * g[k]; });
                store<N>(dx + at, h);
#pragma unroll
                for (int k = 0; k < N; k++) sums.add(h[k], h[k] * ((in[k] - centre) * p));
            }
            float level = (float)(team.reduce(sums.first, Sum{}) / size), tilt = (float)(team.reduce(sums.second, Sum{}) / size);
            for (long long i : team.share(size / N)) {
                long long at = start + i * N;
                Pack<N> h = load<N>(dx + at), in = load<N>(x + at);
                store<N>(dx + at, pack_of<N>([&](int k) { return (h[k] - level - (in[k] - centre) * p * tilt) * p; }));
            }
        });
    });
}

extern "C" __global__ void move_statistics(long long n, float* running_mean, float* running_variance, const float* mean,
                                           const float* variance, double keep, double mean_share, double variance_share) {
    for (long long i : grid_stride(n)) {
        float m = (float)keep * running_mean[i] + (float)mean_share * mean[i];
        float v = (float)keep * running_variance[i] + (float)variance_share * variance[i];
        if (0.0f * m == 0.0f && 0.0f * v == 0.0f) running_mean[i] = m, running_variance[i] = v;  // both are finite
    }
}
