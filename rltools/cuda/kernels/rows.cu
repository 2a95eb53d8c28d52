// The operations on the last axis.
#include "moments.cuh"
#include "teams.cuh"

extern "C" __global__ void copy_columns(long long lanes, long long n, float* dst, const float* src, long long columns,
                                        long long dst_width, long long src_width) {
    with_lanes(lanes, [&](auto l) {
        constexpr int N = decltype(l)::count;
        for (long long i : grid_stride(n / N)) {
            Division at = divide(i * N, columns);
            store<N>(dst + at.quotient * dst_width + at.remainder, load<N>(src + at.quotient * src_width + at.remainder));
        }
    });
}

extern "C" __global__ void softmax_forward(long long team_size, long long rows, long long width, float* y, const float* x,
                                           long long causal_rows) {
    each_row(team_size, rows, [&](Team team) {
        const float* in = x + team.row * width;
        const long long visible = causal_rows ? smaller(team.row % causal_rows + 1, width) : width;
        float most = row_maximum(team, in, visible);
        double sum = 0;
        for (long long j : team.share(visible)) sum += exp_difference(in[j], most);
        float total = (float)team.reduce(sum, Sum{});
        for (long long j : team.share(width)) y[team.row * width + j] = j < visible ? exp_difference(in[j], most) / total : 0.0f;
    });
}

extern "C" __global__ void softmax_backward(long long team_size, long long rows, long long width, float* dx, const float* dy,
                                            const float* y) {
    each_row(team_size, rows, [&](Team team) {
        long long at = team.row * width;
        double mean = 0;
        for (long long j : team.share(width)) mean += (double)y[at + j] * dy[at + j];
        mean = team.reduce(mean, Sum{});
        for (long long j : team.share(width)) dx[at + j] = y[at + j] * (float)(dy[at + j] - mean);
    });
}

extern "C" __global__ void arg_max(long long team_size, long long rows, long long width, float* y, const float* x) {
    each_row(team_size, rows, [&](Team team) {
        const float* in = x + team.row * width;
        float most = row_maximum(team, in, width);
        long long first = width;
        for (long long j : team.share(width)) first = in[j] == most ? smaller(first, j) : first;
        first = team.reduce(first, Smallest{});
        if (team.leads()) y[team.row] = first < width ? (float)first : not_a_number();
    });
}

// results is the means and then the variances.
extern "C" __global__ void exact_moments(long long pending, long long lanes, long long rows, long long columns, Sums* partials,
                                         double* results, const float* x) {
    column_moments({pending, lanes, rows, columns, partials}, results, results + columns, x);
}
