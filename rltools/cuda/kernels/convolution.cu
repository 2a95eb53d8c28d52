// Convolutions as implicit products: the matrix of patches is read straight from the images.
// Each group of images has weights [kernel_y, kernel_x, channels, out] of its own.
#include "convolution_window.cuh"
#include "product_tiles.cuh"

// Divides integers below 2³¹ with a multiplication and a shift.
struct Divisor {
    unsigned value, shift, multiplier;

    __device__ __forceinline__ explicit Divisor(int d)
        : value(max(d, 1)), shift(32 - __clz(value - 1)), multiplier(((1ull << (31 + shift)) + value - 1) / value) {}
    __device__ __forceinline__ unsigned quotient(unsigned n) const { return __umulhi(2 * n, multiplier) >> shift; }
};

struct Digits {
    unsigned high, middle, low;
};

// Splits a flat index into its coordinates in an array [any, middle, low].
struct Radix {
    Divisor middle, low;

    __device__ __forceinline__ Radix(int middle, int low) : middle(middle), low(low) {}
    __device__ __forceinline__ Digits operator()(unsigned n) const {
        const unsigned rest = low.quotient(n), high = middle.quotient(rest);
        return {high, rest - high * middle.value, n - rest * low.value};
    }
};

// A source (see product_tiles.cuh) with a line for each output position [image, y, x] and a place
// for each [tap y, tap x, channel]. With a Direction of -1 the taps run backwards.
template <int Direction>
struct Patches {
    ConvolutionAxis y, x;
    int channels;
    Span lines, places;
    Radix cell, tap;
    long long first_image;  // indices count from here, to fit 32 bits
    unsigned first_cell;
    const float *data;
    bool quads;

    __device__ __forceinline__ Patches(const float *p, long long image, ConvolutionAxis y, ConvolutionAxis x, int channels, Span lines, Span places)
        : y(y), x(x), channels(channels), lines(lines), places(places), cell(y.cells, x.cells), tap(x.taps, channels),
          first_image(image + lines.first / (y.cells * x.cells)), first_cell(lines.first % (y.cells * x.cells)),
          data(p + first_image * y.size * x.size * channels), quads(holds_quads(p) && channels % 4 == 0) {}
    __device__ __forceinline__ Part line(int i) const {
        const Digits d = cell(first_cell + i);
        const int top = d.middle * y.stride - y.pad, left = d.low * x.stride - x.pad;
        return {(((long long)d.high * y.size + top) * x.size + left) * channels, top, left};
    }
    __device__ __forceinline__ Part place(int j) const {
        const Digits d = tap(unsigned(places.first) + j);
        const int down = Direction * int(d.high) * y.dilation, right = Direction * int(d.middle) * x.dilation;
        return {((long long)down * x.size + right) * channels + d.low, down, right};
    }
    __device__ __forceinline__ bool has(Part line, Part place) const {
        return unsigned(line.y + place.y) < unsigned(y.size) && unsigned(line.x + place.x) < unsigned(x.size);
    }
};

// patches of a [rows, depth] · weights b [depth, columns]
template <class Tile>
__device__ __forceinline__ void conv(const Product &p, const Convolution &c) {
    const Job job = p.job<Tile>();
    const Patches<1> x(p.a, job.group * c.images, c.y, c.x, c.channels, job.rows, job.depth);
    const Matrix weights(p.b + job.group * p.depth * c.out, c.out, job.depth, job.columns);
    multiply<Tile>(p, job, Lengthwise<Tile, Tile::rows, Patches<1>>(x), Crosswise<Tile, Tile::columns, Matrix>(weights));
}

// (patches of a)ᵀ · dz, which is b [depth, columns]
template <class Tile>
__device__ __forceinline__ void conv_dw(const Product &p, const Convolution &c) {
    const Job job = p.job<Tile>();
    const Patches<1> x(p.a, job.group * c.images, c.y, c.x, c.channels, job.depth, job.rows.below(p.weight_rows()));
    const Matrix dz(p.b + job.group * p.depth * c.out, c.out, job.depth, job.columns);
    multiply<Tile>(p, job, Crosswise<Tile, Tile::rows, Patches<1>>(x, true), Crosswise<Tile, Tile::columns, Matrix>(dz));
}

// The input cells first, first + stride and so on meet only every stride-th tap. Their gradient is
// a convolution of dz with those taps, backwards and with a stride of 1, so no work goes into zeros.
// An axis may have a stride or a dilation, but not both.
struct Phase {
    int first, first_tap;
    ConvolutionAxis over_dz;

    __device__ __forceinline__ Phase(ConvolutionAxis a, int first)
        : first(first), first_tap((first + a.pad) % a.stride),
          over_dz{a.cells, (a.size - first + a.stride - 1) / a.stride, (a.taps - first_tap + a.stride - 1) / a.stride, 1,
                  -((first + a.pad) / a.stride), a.dilation} {}
};

// The weights of a phase, as a source with a line for each channel and a place for each [tap y, tap x, out].
struct PhaseWeights {
    const float *data;
    long long step_y, step_x, out;
    Radix tap;
    Span lines, places;
    bool quads;

    __device__ __forceinline__ Part line(int i) const { return {(lines.first + i) * out, 0, 0}; }
    __device__ __forceinline__ Part place(int j) const {
        const Digits d = tap(unsigned(places.first) + j);
        return {d.high * step_y + d.middle * step_x + d.low, 0, 0};
    }
    __device__ __forceinline__ bool has(Part, Part) const { return true; }
};

// patches of dz, which is a · (weights b)ᵀ. The product has a group for each phase of each group of
// images; its rows and depth are those of the largest phase.
template <class Tile>
__device__ __forceinline__ void conv_dx(const Product &p, const Convolution &c) {
    Job job = p.job<Tile>();
    const unsigned across = min(c.x.stride, c.x.size), down = min(c.y.stride, c.y.size), group = job.group / across / down;
    const Phase y(c.y, job.group / across % down), x(c.x, job.group % across);
    job.rows = job.rows.below(c.images * y.over_dz.cells * x.over_dz.cells);
    job.depth = job.depth.below((long long)y.over_dz.taps * x.over_dz.taps * c.out);
    if (job.rows.count == 0) return;

    const Patches<-1> dz(p.a, group * c.images, y.over_dz, x.over_dz, c.out, job.rows, job.depth);
    const long long per_tap = (long long)c.channels * c.out, per_row = per_tap * c.x.taps;
    const PhaseWeights weights{p.b + ((long long)group * c.y.taps + y.first_tap) * per_row + x.first_tap * per_tap,
                               per_row * c.y.stride, per_tap * c.x.stride, c.out, dz.tap, job.columns, job.depth,
                               holds_quads(p.b) && c.out % 4 == 0};
    multiply<Tile>(p, job, Lengthwise<Tile, Tile::rows, Patches<-1>>(dz), Lengthwise<Tile, Tile::columns, PhaseWeights>(weights), [&](int i) {
        const Digits d = dz.cell(dz.first_cell + i);
        return ((dz.first_image + d.high) * c.y.size + y.first + d.middle * c.y.stride) * c.x.size + x.first + d.low * c.x.stride;
    });
}

extern "C" __global__ void __launch_bounds__(Small::threads) conv_small(PRODUCT_PARAMETERS, WINDOW_PARAMETERS) { conv<Small>(PRODUCT, WINDOW); }
extern "C" __global__ void __launch_bounds__(Large::threads) conv_large(PRODUCT_PARAMETERS, WINDOW_PARAMETERS) { conv<Large>(PRODUCT, WINDOW); }
extern "C" __global__ void __launch_bounds__(Small::threads) conv_dx_small(PRODUCT_PARAMETERS, WINDOW_PARAMETERS) { conv_dx<Small>(PRODUCT, WINDOW); }
extern "C" __global__ void __launch_bounds__(Large::threads) conv_dx_large(PRODUCT_PARAMETERS, WINDOW_PARAMETERS) { conv_dx<Large>(PRODUCT, WINDOW); }
extern "C" __global__ void __launch_bounds__(Small::threads) conv_dw_small(PRODUCT_PARAMETERS, WINDOW_PARAMETERS) { conv_dw<Small>(PRODUCT, WINDOW); }
extern "C" __global__ void __launch_bounds__(Large::threads) conv_dw_large(PRODUCT_PARAMETERS, WINDOW_PARAMETERS) { conv_dw<Large>(PRODUCT, WINDOW); }
