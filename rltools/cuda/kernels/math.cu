// The elementary functions, and the reductions of the last axis.
#include "teams.cuh"

// In the order of backend.Function and backend.Reduction.
enum class Function { Exp, Log, Sqrt, Sin, Cos, Abs, Reciprocal, Negate };
enum class Reduction { Sum, Mean, Length, Largest };

__device__ inline float value_of(Function f, float x) {
    switch (f) {
    case Function::Exp: return expf(x);
    case Function::Log: return logf(x);
    case Function::Sqrt: return sqrtf(x);
    case Function::Sin: return sinf(x);
    case Function::Cos: return cosf(x);
    case Function::Abs: return fabsf(x);
    case Function::Reciprocal: return 1.0f / x;
    case Function::Negate: return -x;
    }
    return not_a_number();
}

__device__ inline float gradient_of(Function f, float dy, float x) {
    switch (f) {
    case Function::Exp: return dy * expf(x);
    case Function::Log: return dy / x;
    case Function::Sqrt: return dy / (2.0f * sqrtf(x));
    case Function::Sin: return dy * cosf(x);
    case Function::Cos: return -dy * sinf(x);
    case Function::Abs: return dy * (x > 0.0f ? 1.0f : x < 0.0f ? -1.0f : x);
    case Function::Reciprocal: return -dy / x / x;
    case Function::Negate: return -dy;
    }
    return not_a_number();
}

extern "C" __global__ void math_forward(long long n, float* y, const float* x, long long f) {
    for (long long i : grid_stride(n)) y[i] = value_of((Function)f, x[i]);
}

extern "C" __global__ void math_backward(long long n, float* dx, const float* dy, const float* x, long long f) {
    for (long long i : grid_stride(n)) dx[i] = gradient_of((Function)f, dy[i], x[i]);
}

extern "C" __global__ void atan2_forward(long long n, float* y, const float* a, const float* b) {
    for (long long i : grid_stride(n)) y[i] = atan2f(a[i], b[i]);
}

extern "C" __global__ void atan2_backward(long long n, float* da, float* db, const float* dy, const float* a, const float* b) {
    for (long long i : grid_stride(n)) {
        float length = hypotf(a[i], b[i]);
        if (length == 0.0f) length = 1.0f;
        if (da) da[i] = dy[i] * (b[i] / length) / length;
        if (db) db[i] = -dy[i] * (a[i] / length) / length;
    }
}

extern "C" __global__ void reduce_forward(long long team_size, long long rows, long long width, float* y, const float* x,
                                          long long reduction) {
    const Reduction r = (Reduction)reduction;
    each_row(team_size, rows, [&](Team team) {
        const float* in = x + team.row * width;
        double total = 0;
        if (r == Reduction::Largest) {
            total = row_maximum(team, in, width);
        } else {
            for (long long j : team.share(width)) total += r == Reduction::Length ? (double)in[j] * in[j] : in[j];
            total = team.reduce(total, Sum{});
        }
        if (team.leads()) y[team.row] = (float)(r == Reduction::Length ? sqrt(total) : r == Reduction::Mean ? total / width : total);
    });
}

extern "C" __global__ void reduce_backward(long long team_size, long long rows, long long width, float* dx, const float* dy,
                                           const float* x, const float* y, long long reduction) {
    const Reduction r = (Reduction)reduction;
    each_row(team_size, rows, [&](Team team) {
        const long long at = team.row * width;
        const float g = dy[team.row];
        if (r == Reduction::Length) {
            const float length = y[team.row] == 0.0f ? 1.0f : y[team.row];
            for (long long j : team.share(width)) dx[at + j] = g * (x[at + j] / length);
        } else if (r == Reduction::Largest) {
            long long ties = 0;  // none where the result is NaN, which then spreads
            for (long long j : team.share(width)) ties += x[at + j] == y[team.row];
            const float share = g / (float)team.reduce(ties, Sum{});
            for (long long j : team.share(width)) dx[at + j] = (x[at + j] == y[team.row] ? 1.0f : 0.0f) * share;
        } else {
            for (long long j : team.share(width)) dx[at + j] = r == Reduction::Mean ? g / (float)width : g;
        }
    });
}
