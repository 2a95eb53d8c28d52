// Grouped convolution, with a thread for each sum. Each set of images has weights
// [kernel_y, kernel_x, channels / groups, out] of its own. Neighbouring threads take neighbouring channels.
#include "common.cuh"
#include "convolution_window.cuh"

// The channels of one group.
struct Group {
    int in, out;
};

// Calls body(c, group). Plain depthwise convolution gets a copy of the code, in which the ones are constants.
template <class Body> __device__ __forceinline__ void with_groups(Convolution c, int groups, Body body) {
    if (c.channels == groups && c.out == groups && c.y.dilation == 1 && c.x.dilation == 1) {
        c.y.dilation = c.x.dilation = 1;
        body(c, Group{1, 1});
    } else {
        body(c, Group{c.channels / groups, c.out / groups});
    }
}

struct Element {
    long long image;
    int y, x, channel;

    __device__ Element(long long i, int height, int width, int channels) {
        const Division p = divide(i, channels), q = divide(p.quotient, width), r = divide(q.quotient, height);
        image = r.quotient, y = r.remainder, x = q.remainder, channel = p.remainder;
    }
};

// The taps of an output cell that fall inside the image.
struct Taps {
    int start, first, end;

    __device__ __forceinline__ Taps(ConvolutionAxis a, int cell)
        : start(cell * a.stride - a.pad), first((max(0, -start) + a.dilation - 1) / a.dilation),
          end(min(a.taps, (max(0, a.size - start) + a.dilation - 1) / a.dilation)) {}
};

// Summing in short runs keeps a long sum accurate. The callers do the same over the rows of a kernel.
__device__ __forceinline__ float dot(int n, const float *a, const float *b, long long b_step) {
    float sum = 0;
    for (int first = 0; first < n; first += 64) {
        float run = 0;
        for (int k = first; k < min(first + 64, n); k++) run += __ldg(a + k) * __ldg(b + k * b_step);
        sum += run;
    }
    return sum;
}

extern "C" __global__ void grouped(long long n, float *y, const float *x, const float *weights, long long groups, WINDOW_PARAMETERS) {
    with_groups(WINDOW, groups, [&](const Convolution &c, Group g) {
        for (long long i : grid_stride(n)) {
            const Element e(i, c.y.cells, c.x.cells, c.out);
            const Taps down(c.y, e.y), across(c.x, e.x);
            const long long set = divide(e.image, images).quotient;
            const float *in = x + e.channel / g.out * g.in;
            float sum = 0;
            for (int ty = down.first; ty < down.end; ty++) {
                const long long pixel = (e.image * height + down.start + ty * c.y.dilation) * width + across.start;
                const long long tap = (set * kernel_y + ty) * kernel_x;
                float row = 0;
                for (int tx = across.first; tx < across.end; tx++)
                    row += dot(g.in, in + (pixel + tx * c.x.dilation) * channels, weights + (tap + tx) * g.in * out + e.channel, out);
                sum += row;
            }
            y[i] = sum;
        }
    });
}

// The output cells whose windows span an input cell.
struct Covering {
    ConvolutionAxis a;
    int padded, first, last;

    __device__ __forceinline__ Covering(ConvolutionAxis a, int i)
        : a(a), padded(i + a.pad), first(max(0, padded - (a.taps - 1) * a.dilation - 1 + a.stride) / a.stride),
          last(min(a.cells - 1, padded / a.stride)) {}

    // Returns the tap of an output cell that meets the input cell, or -1 if that lies between two.
    __device__ __forceinline__ int tap(int cell) const {
        const int offset = padded - cell * a.stride;
        return offset % a.dilation ? -1 : offset / a.dilation;
    }
};

extern "C" __global__ void grouped_dx(long long n, float *dx, const float *dy, const float *weights, long long groups, WINDOW_PARAMETERS) {
    with_groups(WINDOW, groups, [&](const Convolution &c, Group g) {
        for (long long i : grid_stride(n)) {
            const Element e(i, c.y.size, c.x.size, c.channels);
            const Covering down(c.y, e.y), across(c.x, e.x);
            const long long set = divide(e.image, images).quotient, first_out = e.channel / g.in * g.out;
            const float *own = weights + e.channel % g.in * out + first_out;
            float sum = 0;
            for (int oy = down.first; oy <= down.last; oy++) {
                if (down.tap(oy) < 0) continue;
                const long long cell = (e.image * out_height + oy) * out_width, tap = (set * kernel_y + down.tap(oy)) * kernel_x;
                float row = 0;
                for (int ox = across.first; ox <= across.last; ox++)
                    if (across.tap(ox) >= 0) row += dot(g.out, dy + (cell + ox) * out + first_out, own + (tap + across.tap(ox)) * g.in * out, 1);
                sum += row;
            }
            dx[i] = sum;
        }
    });
}

// Writes a weight gradient for each run of `lines` rows of the output, counted through all the images.
// threadIdx.x picks one of the n elements, and threadIdx.y some of its rows. A block has at most 256 threads.
extern "C" __global__ void __launch_bounds__(256)
    grouped_dw(long long n, long long lines, float *dw, const float *dy, const float *x, long long groups, WINDOW_PARAMETERS) {
    __shared__ double sums[256];
    const Convolution c = WINDOW;
    const Group g{c.channels / int(groups), c.out / int(groups)};
    const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    double sum = 0;
    if (i < n) {
        const Division weight = divide(i, out);
        const Element e(weight.quotient, c.y.taps, c.x.taps, g.in);
        const float *in = x + int(weight.remainder) / g.out * g.in + e.channel, *gradient = dy + weight.remainder;
        for (long long line = e.image * lines + threadIdx.y; line < smaller((e.image + 1) * lines, images * out_height); line += blockDim.y) {
            const Division row = divide(line, out_height);
            const int iy = int(row.remainder) * c.y.stride + e.y * c.y.dilation - c.y.pad;
            if (iy < 0 || iy >= c.y.size) continue;
            const long long cell = line * out_width, pixel = (row.quotient * height + iy) * width;
            // Summing short runs in float32 avoids most additions in double, which are slow.
            for (int first = 0; first < c.x.cells; first += 64) {
                float run = 0;
                for (int ox = first; ox < min(first + 64, c.x.cells); ox++) {
                    const int ix = ox * c.x.stride + e.x * c.x.dilation - c.x.pad;
                    if (ix >= 0 && ix < c.x.size) run += __ldg(gradient + (cell + ox) * out) * __ldg(in + (pixel + ix) * channels);
                }
                sum += run;
            }
        }
    }
    sums[threadIdx.y * blockDim.x + threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.y > 0 || i >= n) return;
    for (unsigned part = 1; part < blockDim.y; part++) sum += sums[part * blockDim.x + threadIdx.x];
    dw[i] = sum;
}
