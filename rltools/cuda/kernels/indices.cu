// The operations on integer indices into the rows of a table.
#include "common.cuh"

// Each block reports the position of its first bad index, or n, and that index.
extern "C" __global__ void find_bad_index(long long n, double* results, const float* indices, long long limit) {
    long long first = n;
    for (long long i : grid_stride(n)) {
        float index = indices[i];
        if (!(index >= 0.0f && (double)index < (double)limit && index == floorf(index))) first = smaller(first, i);
    }
    first = block_reduce(first, Smallest{});
    if (threadIdx.x == 0) {
        results[2 * blockIdx.x] = (double)first;
        results[2 * blockIdx.x + 1] = first < n ? indices[first] : 0.0f;
    }
}

// table_row returns the row that an index names, or table_rows.
__device__ inline long long table_row(float index, long long table_rows) {
    return index >= 0.0f && index < 1e18f ? smaller((long long)index, table_rows) : table_rows;
}

extern "C" __global__ void gather_rows(long long lanes, long long n, float* y, const float* table, const float* indices,
                                       long long table_rows, long long width) {
    with_lanes(lanes, [&](auto l) {
        constexpr int N = decltype(l)::count;
        for (long long i : grid_stride(n / N)) {
            Division at = divide(i * N, width);
            long long row = table_row(indices[at.quotient], table_rows);
            store<N>(y + i * N, row < table_rows ? load<N>(table + row * width + at.remainder)
                                                 : pack_of<N>([](int) { return not_a_number(); }));
        }
    });
}

// The backward pass sorts keys, which hold a table row in their high bits and the position of its
// index in their low bits. One thread then adds all the gradients of an element of the table, in a
// fixed order.
constexpr int position_bits = 20;  // as in indices.go

__device__ inline long long row_of(long long key) { return key >> position_bits; }
__device__ inline long long position_of(long long key) { return key & ((1 << position_bits) - 1); }

// merge_keys merges each `ways` sorted runs into one: a key's place is the number of smaller keys in all
// of them. Runs of 1 are made from the indices.
extern "C" __global__ void merge_keys(long long n, long long* merged, const long long* keys, const float* indices,
                                      long long table_rows, long long run, long long ways) {
    auto key_at = [&](long long i) { return run == 1 ? table_row(indices[i], table_rows) << position_bits | i : keys[i]; };
    for (long long i : grid_stride(n)) {
        long long key = key_at(i), start = i - divide(i, run * ways).remainder, place = start;
        for (long long from : Steps{start, smaller(start + run * ways, n), run}) {
            long long low = from, high = smaller(from + run, n);
            while (low < high) {
                long long middle = (low + high) >> 1;
                if (key_at(middle) < key) {
                    low = middle + 1;
                } else {
                    high = middle;
                }
            }
            place += low - from;
        }
        merged[place] = key;
    }
}

// sum_stretches sums each whole stretch of keys that refers to a single row, so that a common index
// does not leave all the work to one thread. partials is [stretches, width], and n is its length.
extern "C" __global__ void sum_stretches(long long n, double* partials, const float* dy, const long long* keys, long long width,
                                         long long stretch) {
    for (long long i : grid_stride(n)) {
        Division at = divide(i, width);
        const long long* key = keys + at.quotient * stretch;
        if (row_of(key[0]) != row_of(key[stretch - 1])) continue;
        double sum = 0;
        for (long long k = 0; k < stretch; k++) sum += dy[position_of(key[k]) * width + at.remainder];
        partials[i] = sum;
    }
}

// n is the length of dy, [count, width]. stretch is a power of two.
extern "C" __global__ void add_to_table(long long n, float* table, const float* dy, const long long* keys, const double* partials,
                                        long long table_rows, long long count, long long width, long long stretch) {
    for (long long i : grid_stride(n)) {
        Division at = divide(i, width);
        long long k = at.quotient, row = row_of(keys[k]);
        if (row == table_rows || (k > 0 && row_of(keys[k - 1]) == row)) continue;
        auto same_row = [&](long long other) { return other < count && row_of(keys[other]) == row; };
        double sum = table[row * width + at.remainder];
        while (same_row(k)) {
            if ((k & (stretch - 1)) == 0 && same_row(k + stretch - 1)) {
                sum += partials[divide(k, stretch).quotient * width + at.remainder];
                k += stretch;
            } else {
                sum += dy[position_of(keys[k++]) * width + at.remainder];
            }
        }
        table[row * width + at.remainder] = (float)sum;
    }
}
