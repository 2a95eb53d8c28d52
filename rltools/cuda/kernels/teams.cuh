// Work along rows. A team of threads takes one row at a time.
#pragma once

#include "common.cuh"

constexpr int largest_team = 512;  // as in grids.go

// Team is a power-of-two number of threads within a warp, or else the whole block. A team with no row
// left must still take part in its warp's reductions, so it repeats the last row's number, with no
// columns and no leader.
struct Team {
    int size, rank;
    long long row;
    bool busy;

    __device__ bool leads() const { return busy && rank == 0; }
    __device__ Steps share(long long n) const { return {rank, busy ? n : 0, size}; }

    template <class T, class Combine> __device__ T reduce(T value, Combine combine) const {
        return size <= warp_size ? warp_reduce(value, combine, size) : block_reduce(value, combine);
    }
};

// each_row calls body(team) on every thread of a block equally often.
template <class Body> __device__ inline void each_row(long long team_size, long long rows, Body body) {
    int size = (int)team_size, teams = blockDim.x / size, rank = threadIdx.x % size, team = threadIdx.x / size;
    for (long long first : Steps{(long long)blockIdx.x * teams, rows, (long long)gridDim.x * teams}) {
        body(Team{size, rank, smaller(first + team, rows - 1), first + team < rows});
    }
}

__device__ inline float row_maximum(const Team& team, const float* row, long long width) {
    float most = -infinity();
    for (long long j : team.share(width)) most = larger(most, row[j]);
    return team.reduce(most, Largest{});
}

// exp_difference is exp(a - b). It corrects for the rounding error of the difference, which the
// exponential would magnify.
__device__ inline float exp_difference(float a, float b) {
    float difference = a - b, part = difference - a, e = expf(difference);
    return e > 0.0f ? fmaf(e, (a - (difference - part)) - (b + part), e) : e;
}
