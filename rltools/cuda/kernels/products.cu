// The products of dense layers and of MatMul, which has a group for each pair of matrices,
// and the second stage of every product that is split.
#include "common.cuh"
#include "product_tiles.cuh"

// a [rows, depth] · b [depth, columns]
template <class Tile>
__device__ __forceinline__ void dense(const Product &p) {
    const Job job = p.job<Tile>();
    multiply<Tile>(p, job, Lengthwise<Tile, Tile::rows, Matrix>(Matrix(p.a_of(job), p.depth, job.rows, job.depth)),
                   Crosswise<Tile, Tile::columns, Matrix>(Matrix(p.b_of(job), p.output.columns, job.depth, job.columns)));
}

// a [rows, depth] · bᵀ, of b [columns, depth]
template <class Tile>
__device__ __forceinline__ void dense_dx(const Product &p) {
    const Job job = p.job<Tile>();
    multiply<Tile>(p, job, Lengthwise<Tile, Tile::rows, Matrix>(Matrix(p.a_of(job), p.depth, job.rows, job.depth)),
                   Lengthwise<Tile, Tile::columns, Matrix>(Matrix(p.b_of(job), p.depth, job.columns, job.depth)));
}

// aᵀ · b, of a [depth, weight rows] and b [depth, columns]
template <class Tile>
__device__ __forceinline__ void dense_dw(const Product &p) {
    const Job job = p.job<Tile>();
    const Matrix x(p.a_of(job), p.weight_rows(), job.depth, job.rows.below(p.weight_rows()));
    multiply<Tile>(p, job, Crosswise<Tile, Tile::rows, Matrix>(x, true),
                   Crosswise<Tile, Tile::columns, Matrix>(Matrix(p.b_of(job), p.output.columns, job.depth, job.columns)));
}

extern "C" __global__ void __launch_bounds__(Small::threads) dense_small(PRODUCT_PARAMETERS) { dense<Small>(PRODUCT); }
extern "C" __global__ void __launch_bounds__(Large::threads) dense_large(PRODUCT_PARAMETERS) { dense<Large>(PRODUCT); }
extern "C" __global__ void __launch_bounds__(Small::threads) dense_dx_small(PRODUCT_PARAMETERS) { dense_dx<Small>(PRODUCT); }
extern "C" __global__ void __launch_bounds__(Large::threads) dense_dx_large(PRODUCT_PARAMETERS) { dense_dx<Large>(PRODUCT); }
extern "C" __global__ void __launch_bounds__(Small::threads) dense_dw_small(PRODUCT_PARAMETERS) { dense_dw<Small>(PRODUCT); }
extern "C" __global__ void __launch_bounds__(Large::threads) dense_dw_large(PRODUCT_PARAMETERS) { dense_dw<Large>(PRODUCT); }

// With very few rows, no weight is reused often enough to be worth a tile.
struct Row {
    static constexpr int rows = 1, columns = 32, teams = 8, threads = teams * columns;
};

// dense, with one row for each block. Each warp takes every eighth term.
extern "C" __global__ void __launch_bounds__(Row::threads) dense_row(PRODUCT_PARAMETERS) {
    __shared__ float4 sums[Row::teams][Row::columns / 4];
    const Product p = PRODUCT;
    const Job job = p.job<Row>();
    const int team = threadIdx.x / Row::columns, j = threadIdx.x % Row::columns;
    float sum = 0;
    if (j < job.columns.count) {
        const float *x = p.a_of(job) + job.rows.first * depth + job.depth.first, *w = p.b_of(job) + job.depth.first * columns + job.columns.first + j;
#pragma unroll 8
        for (int k = team; k < job.depth.count; k += Row::teams) sum += __ldg(x + k) * __ldg(w + k * columns);
    }
    reinterpret_cast<float *>(sums)[threadIdx.x] = sum;
    __syncthreads();
    if (team > 0 || 4 * j >= job.columns.count) return;
    float4 total = sums[0][j];
#pragma unroll
    for (int t = 1; t < Row::teams; t++) total = add_quads(total, sums[t][j]);
    p.write(job.group * rows + job.rows.first, job.columns.first + 4 * j, total);
}

// Adds up parts [splits, rows, columns] in order, and applies the epilogue. A single part may be y.
extern "C" __global__ void product_finish(long long quads, OUTPUT_PARAMETERS, const float *parts, long long splits) {
    const Output output = OUTPUT;
    const long long across = (columns + 3) / 4;
    for (long long i : grid_stride(quads)) {
        const Division at = divide(i, across);
        const long long row = at.quotient, column = at.remainder * 4;
        double sum[4] = {};
#pragma unroll 4
        for (long long split = 0; split < splits; split++) {
            const float4 v = read_quad(parts + (split * rows + row) * columns + column, columns - column);
            sum[0] += v.x, sum[1] += v.y, sum[2] += v.z, sum[3] += v.w;
        }
        output.write(0, row, column, make_float4(sum[0], sum[1], sum[2], sum[3]));
    }
}
