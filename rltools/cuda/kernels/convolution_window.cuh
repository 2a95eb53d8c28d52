// The geometry of a convolution, as queued by convolution.go, which checks that it fits 30 bits.
#pragma once

#define WINDOW_PARAMETERS                                                                                               \
    long long images, long long height, long long width, long long channels, long long out_height, long long out_width, \
        long long out, long long kernel_y, long long kernel_x, long long stride_y, long long stride_x, long long pad_y, \
        long long pad_x, long long dilation_y, long long dilation_x
#define WINDOW                                                                                           \
    Convolution{images, int(channels), int(out),                                                         \
                {int(height), int(out_height), int(kernel_y), int(stride_y), int(pad_y), int(dilation_y)}, \
                {int(width), int(out_width), int(kernel_x), int(stride_x), int(pad_x), int(dilation_x)}}

// Tap t of output cell i meets input cell i·stride + t·dilation - pad.
struct ConvolutionAxis {
    int size, cells, taps, stride, pad, dilation;
};

struct Convolution {
    long long images;  // that share their weights
    int channels, out;
    ConvolutionAxis y, x;
};
