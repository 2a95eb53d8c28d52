// What a block of a matrix product computes, and where its sums go.
#pragma once
#include "activations.cuh"

// The parameters that every product's kernel starts with, as queued by products_plan.go.
// The result is [groups, rows, columns]. Each blockIdx.y takes `slice` terms of the `depth`,
// and writes `pitch` floats after the one before.
#define OUTPUT_PARAMETERS \
    float *y, float *pre, const float *biases, float *last_row, long long f, long long add, long long rows, long long columns
#define PRODUCT_PARAMETERS OUTPUT_PARAMETERS, long long depth, long long slice, long long pitch, const float *a, const float *b
#define OUTPUT Output{y, pre, biases, last_row, int(f), add != 0, rows, columns}
#define PRODUCT Product{OUTPUT, depth, slice, pitch, a, b}

__device__ __forceinline__ bool holds_quads(const float *p) { return (reinterpret_cast<unsigned long long>(p) & 15) == 0; }

// Reads four floats, of which `count`, at least one, exist.
__device__ __forceinline__ float4 read_quad(const float *p, long long count) {
    if (count >= 4 && holds_quads(p)) return *reinterpret_cast<const float4 *>(p);
    return make_float4(p[0], count > 1 ? p[1] : 0.0f, count > 2 ? p[2] : 0.0f, count > 3 ? p[3] : 0.0f);
}

__device__ __forceinline__ void write_quad(float *p, long long count, float4 v) {
    if (count >= 4 && holds_quads(p)) {
        *reinterpret_cast<float4 *>(p) = v;
        return;
    }
    p[0] = v.x;
    if (count > 1) p[1] = v.y;
    if (count > 2) p[2] = v.z;
    if (count > 3) p[3] = v.w;
}

__device__ __forceinline__ float4 add_quads(float4 u, float4 v) { return make_float4(u.x + v.x, u.y + v.y, u.z + v.z, u.w + v.w); }

// Not inlining this keeps the code of the fourteen activations out of every kernel.
static __device__ __noinline__ float4 activate_quad(int f, float4 v) {
#pragma unroll 1
    for (int i = 0; i < 4; i++) v = make_float4(v.y, v.z, v.w, activate(f, v.x));
    return v;
}

// The epilogue: y = f(sum + biases), or y += sum.
struct Output {
    float *y, *pre;
    const float *biases;
    float *last_row;  // if set, receives the last row instead of y: the gradient of the biases
    int f;
    bool add;
    long long rows, columns;

    __device__ __forceinline__ void write(long long shift, long long row, long long column, float4 sum) const {
        const long long at = row * columns + column, count = columns - column;
        float *to = (last_row && row == rows - 1 ? last_row + column : y + at) + shift;
        if (add) sum = add_quads(sum, read_quad(to, count));
        if (biases) sum = add_quads(sum, read_quad(biases + column, count));
        if (pre) write_quad(pre + at, count, sum);
        write_quad(to, count, f ? activate_quad(f, sum) : sum);
    }
};

// A block's part of an axis. Indices within it fit 32 bits.
struct Span {
    long long first;
    int count;

    __device__ __forceinline__ Span below(long long end) const {
        return {first, end - first >= count ? count : end > first ? int(end - first) : 0};
    }
};

struct Job {
    Span rows, columns, depth;
    unsigned group;
};

struct Product {
    Output output;
    long long depth, slice, pitch;
    const float *a, *b;

    // Neighbouring blocks share their rows of a, which is usually the larger operand.
    template <class Tile>
    __device__ __forceinline__ Job job() const {
        const unsigned across = (output.columns + Tile::columns - 1) / Tile::columns, down = (output.rows + Tile::rows - 1) / Tile::rows;
        const long long column = blockIdx.x % across, row = blockIdx.x / across % down;
        return {Span{row * Tile::rows, Tile::rows}.below(output.rows), Span{column * Tile::columns, Tile::columns}.below(output.columns),
                Span{blockIdx.y * slice, int(slice)}.below(depth), blockIdx.x / across / down};
    }

    // The operands of a job's group, where each group has whole matrices of its own.
    __device__ __forceinline__ const float *a_of(const Job &job) const { return a + job.group * output.rows * depth; }
    __device__ __forceinline__ const float *b_of(const Job &job) const { return b + job.group * depth * output.columns; }

    // The rows of a weight gradient that come from a's data, rather than from its row of ones.
    __device__ __forceinline__ long long weight_rows() const { return output.rows - (output.last_row != nullptr); }

    __device__ __forceinline__ void write(long long row, long long column, float4 sum) const { output.write(blockIdx.y * pitch, row, column, sum); }
};
