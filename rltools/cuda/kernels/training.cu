// Optimizer steps: one kernel sums the gradient's squares, and the next decides from them whether and how far to move.
#include "common.cuh"

// Run is a row of the table that training.go writes. Work is counted in quads, up to four parameters of one run.
struct Run {
    long long first_quad, offset, length;
    double step_size, decay, keep, variance_scale;
};

struct Runs {
    const Run* table;
    long long count, quads;
    long long lanes;  // 4 if the buffers start on 16-byte boundaries

    __device__ const Run& of(long long quad) const {
        long long low = 0, high = count - 1;
        while (low < high) {
            long long middle = (low + high + 1) >> 1;
            if (table[middle].first_quad <= quad) {
                low = middle;
            } else {
                high = middle - 1;
            }
        }
        return table[low];
    }

    // each calls body(Lanes, run, at) for every pack.
    template <class Body> __device__ void each(Body body) const {
        for (long long quad : grid_stride(quads)) {
            const Run& run = of(quad);
            long long at = run.offset + 4 * (quad - run.first_quad), end = smaller(at + 4, run.offset + run.length);
            if (lanes == 4 && at % 4 == 0 && end == at + 4) {
                body(Lanes<4>{}, run, at);
            } else {
#pragma unroll 1
                for (; at < end; at++) body(Lanes<1>{}, run, at);
            }
        }
    }
};

extern "C" __global__ void sum_gradient_squares(long long quads, const Run* table, long long runs, long long lanes, double* parts,
                                                const float* gradients) {
    double sum = 0;
    Runs{table, runs, quads, lanes}.each([&](auto l, const Run&, long long at) {
        constexpr int N = decltype(l)::count;
        Pack<N> g = load<N>(gradients + at);
#pragma unroll
        for (int k = 0; k < N; k++) sum += (double)g[k] * g[k];
    });
    report_sum(parts, sum);
}

struct Clipping {
    bool allowed;
    float scale, limit;

    __device__ float operator()(float gradient) const { return within(scale * gradient, limit); }
};

// judge_norm adds the parts in the same order in every block, so that all get the same norm.
__device__ inline Clipping judge_norm(double* result, const double* parts, long long count, double max_norm, double clip_norm,
                                      double limit) {
    double sum = 0;
    for (long long i : block_stride(count)) sum += parts[i];
    double norm = sqrt(block_reduce(sum, Sum{}));
    if (blockIdx.x == 0 && threadIdx.x == 0) *result = norm;
    return {norm <= max_norm, norm > clip_norm ? (float)(clip_norm / norm) : 1.0f, (float)limit};
}

// flush turns subnormals into zero, to match the CPU, where they would slow every step.
__device__ inline float flush(float x) {
    constexpr float smallest_normal = 1.17549435e-38f;
    return fabsf(x) < smallest_normal ? 0.0f : x;
}

extern "C" __global__ void adam_step(long long quads, const Run* table, long long runs, long long lanes, double* norm,
                                     const double* parts, long long part_count, double max_norm, double clip_norm, double limit,
                                     float* parameters, const float* gradients, float* first, float* second, double beta1,
                                     double beta2, double epsilon, double epsilon_sqrt) {
    Clipping clip = judge_norm(norm, parts, part_count, max_norm, clip_norm, limit);
    if (!clip.allowed) return;
    float rest1 = (float)(1 - beta1), rest2 = (float)(1 - beta2);
    Runs{table, runs, quads, lanes}.each([&](auto l, const Run& run, long long at) {
        constexpr int N = decltype(l)::count;
        Pack<N> theta = load<N>(parameters + at), raw = load<N>(gradients + at), m = load<N>(first + at), v = load<N>(second + at);
#pragma unroll
        for (int k = 0; k < N; k++) {
            float g = clip(raw[k]);
            m[k] = flush((float)beta1 * m[k] + rest1 * g);
            v[k] = flush((float)beta2 * v[k] + rest2 * g * g);
            float deviation = sqrtf(larger(v[k] * (float)run.variance_scale, (float)epsilon_sqrt));
            theta[k] = (float)run.keep * theta[k] - (float)run.step_size * (m[k] / (deviation + (float)epsilon));
        }
        store<N>(parameters + at, theta);
        store<N>(first + at, m);
        store<N>(second + at, v);
    });
}

extern "C" __global__ void sgd_step(long long quads, const Run* table, long long runs, long long lanes, double* norm,
                                    const double* parts, long long part_count, double max_norm, double clip_norm, double limit,
                                    float* parameters, const float* gradients, float* velocity, double momentum, long long nesterov) {
    Clipping clip = judge_norm(norm, parts, part_count, max_norm, clip_norm, limit);
    if (!clip.allowed) return;
    Runs{table, runs, quads, lanes}.each([&](auto l, const Run& run, long long at) {
        constexpr int N = decltype(l)::count;
        Pack<N> theta = load<N>(parameters + at), raw = load<N>(gradients + at), v = velocity ? load<N>(velocity + at) : Pack<N>{};
#pragma unroll
        for (int k = 0; k < N; k++) {
            float step = clip(raw[k]) + (float)run.decay * theta[k];
            if (velocity) {
                v[k] = flush((float)momentum * v[k] + step);
                step = nesterov ? (float)momentum * v[k] + step : v[k];
            }
            theta[k] -= (float)run.step_size * step;
        }
        store<N>(parameters + at, theta);
        if (velocity) store<N>(velocity + at, v);
    });
}
