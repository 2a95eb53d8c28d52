// Losses and other sums over whole buffers. Each block reports its part, and the host adds the parts.
#include "teams.cuh"

extern "C" __global__ void squared_error(long long n, double* parts, float* gradient, const float* prediction, const float* target,
                                         double scale) {
    double sum = 0;
    for (long long i : grid_stride(n)) {
        float difference = prediction[i] - target[i];
        gradient[i] = (float)scale * difference;
        sum += (double)difference * difference;
    }
    report_sum(parts, sum);
}

extern "C" __global__ void sum_squares(long long n, double* parts, const float* x) {
    double sum = 0;
    for (long long i : grid_stride(n)) sum += (double)x[i] * x[i];
    report_sum(parts, sum);
}

extern "C" __global__ void sum_abs_differences(long long n, double* parts, const float* a, const float* b) {
    double sum = 0;
    for (long long i : grid_stride(n)) {
        if (a[i] != b[i]) sum += fabs((double)a[i] - b[i]);  // equal infinities do not differ
    }
    report_sum(parts, sum);
}

extern "C" __global__ void huber(long long n, double* parts, float* gradient, const float* prediction, const float* target,
                                 const float* weights, long long width, double scale, double delta) {
    double sum = 0;
    for (long long i : grid_stride(n)) {
        double weight = weights ? scale * weights[divide(i, width).quotient] : scale;
        if (weight == 0) {
            gradient[i] = 0.0f;
            continue;
        }
        double difference = (double)prediction[i] - target[i], slope = within(difference, delta);
        gradient[i] = (float)(weight * slope);
        sum += weight * (slope == difference ? difference * difference / 2 : slope * (difference - slope / 2));
    }
    report_sum(parts, sum);
}

extern "C" __global__ void cross_entropy(long long team_size, long long rows, long long width, double* parts, float* gradient,
                                         const float* logits, const float* labels, const float* weights, double scale) {
    double sum = 0;
    each_row(team_size, rows, [&](Team team) {
        const float* in = logits + team.row * width;
        float* out = gradient + team.row * width;
        double weight = weights ? scale * weights[team.row] : scale;
        if (weight == 0) {
            for (long long j : team.share(width)) out[j] = 0.0f;
            team.busy = false;
        }
        long long label = team.busy ? (long long)labels[team.row] : 0;
        float most = row_maximum(team, in, width);
        // The other classes are summed separately, as 1 - p would lose the gradient of a confident prediction.
        double others = 0;
        for (long long j : team.share(width)) others += j == label ? 0.0f : exp_difference(in[j], most);
        others = team.reduce(others, Sum{});
        if (!team.busy) return;
        double total = others + exp_difference(in[label], most), factor = weight / total;
        for (long long j : team.share(width)) out[j] = j == label ? (float)(-factor * others) : (float)factor * exp_difference(in[j], most);
        if (team.leads()) sum += weight * ((double)most - in[label] + log(total));
    });
    report_sum(parts, sum);
}
