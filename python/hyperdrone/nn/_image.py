"""The layers on images, which are [..., height, width, channels]."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

from ._layer import Layer, description, nonzero
from ._settings import Pair


@description("conv2d")
class Conv2d(Layer):
    """A 2D convolution, followed by a bias, an optional normalisation and an activation.

    The shapes are [..., H, W, in] -> [..., H', W', channels]. Along each axis, n' = ⌊(n + 2·padding -
    span)/stride⌋ + 1, where span = dilation·(kernel - 1) + 1. As in PyTorch, the kernel is not flipped.
    `kernel`, `stride`, `padding` and `dilation` are each one number or (vertical, horizontal).

    The parameters are `weights` [channels, kh, kw, in/groups] and `biases` [channels]. A normalisation
    computes γ(u - μ)/√(v + 1e-5) + β, and adds the parameters `gamma` and `beta` [channels].

    Args:
        channels: the number of output channels.
        kernel: the size of the kernel.
        stride: the distance between windows.
        padding: how many zeros to add on each side.
        activation: the name of the activation function.
        normalization: None, "batch" or "layer". With "batch", each channel has its own μ and v.
            `Model.forward` takes them from the batch, and moves the constants `running_mean` and
            `running_var` (unbiased) a tenth of the way towards them. `Model.evaluate`, and `forward` in
            evaluation mode, use the running statistics. With "layer", each image has its own μ and v, over
            all positions and channels.
        init: how the parameters are initialised, as for `Dense`.
        gain: a factor on the initial weights.
        groups: splits the input and output channels into this many equal groups, as in PyTorch. Each output
            reads only the inputs of its own group. One group for each input channel is a depthwise
            convolution.
        dilation: the distance between the kernel's elements.
    """

    channels: int
    kernel: Pair
    stride: Pair = nonzero(1)
    padding: Pair = 0
    activation: str = "identity"
    normalization: str | None = None
    _: KW_ONLY
    init: str = "kaiming_legacy"
    gain: float = nonzero(1.0)
    groups: int = nonzero(1)
    dilation: Pair = nonzero(1)


@description("resnet_block")
class ResNetBlock(Layer):
    """ResNet's basic block: y = relu(conv2(conv1(x)) + skip(x)).

    The shapes are [..., H, W, in] -> [..., ⌈H/stride⌉, ⌈W/stride⌉, channels]. `conv1` is a 3×3 convolution
    with the stride, batch normalisation and ReLU. `conv2` is a 3×3 convolution with batch normalisation.
    skip(x) is x itself if the stride is 1 and the number of channels stays the same. Otherwise it is
    `downsample`, a 1×1 convolution with the stride and batch normalisation.
    """

    channels: int
    stride: Pair = nonzero(1)


@description("resnet18")
class ResNet18(Layer):
    """The 18-layer residual network: [..., H, W, in] -> [..., classes].

    It starts with `stem`, a 7×7 convolution of stride 2 with batch normalisation and ReLU, and 3×3 max
    pooling of stride 2. Then come `blocks.0` to `blocks.7`, with 64 to 512 channels, the mean over the
    image, and `head`, a `Dense` layer.
    """

    classes: int


@description("dynamic_conv2d")
class DynamicConv2d(Layer):
    """A convolution whose weights K are its second input, so that each sample can have its own.

    It has no parameters and no bias. `kernel`, `stride` and `padding` are as for `Conv2d`. The number of
    axes of K decides the kind of convolution. With x' the padded image [H, W, C] and s the stride::

        depthwise, K [C, kh, kw]:    y[i,j,c] = activation(Σ_pq K[c,p,q]·x'[i·s+p, j·s+q, c])
        full, K [O, C, kh, kw]:      y[i,j,o] = activation(Σ_cpq K[o,c,p,q]·x'[i·s+p, j·s+q, c])

    To let a branch generate the kernels, end it with `Unflatten` and use
    `Parallel(image_branch, kernel_branch, head=DynamicConv2d(3), separate=True)`.
    """

    kernel: Pair
    stride: Pair = nonzero(1)
    padding: Pair = 0
    activation: str = "identity"


@description("max_pool2d")
class MaxPool2d(Layer):
    """The maximum of each window of an image. The arguments and shapes are as for `Conv2d`.

    The stride defaults to the kernel size. The padding may be at most half the kernel size, and is never
    chosen as the maximum. If several elements are equal, the first gets the gradient.
    """

    kernel: Pair
    stride: Pair | None = nonzero(None)
    padding: Pair = 0


@description("avg_pool2d")
class AvgPool2d(Layer):
    """The mean of each window of an image. The arguments and shapes are as for `Conv2d`.

    Without a kernel it is the mean of the whole image: [..., H, W, C] -> [..., C]. The stride defaults to
    the kernel size. The padding may be at most half the kernel size, and counts as zeros.
    """

    kernel: Pair | None = nonzero(None)
    stride: Pair | None = nonzero(None)
    padding: Pair = 0


@description("pad2d")
class Pad2d(Layer):
    """Adds a border to images.

    Args:
        padding: the border's width, as (top, bottom, left, right).
        value: the number to fill it with.
    """

    padding: Sequence[int]
    value: float = 0.0


@description("upsample2d")
class Upsample2d(Layer):
    """Resizes images by bilinear interpolation. Give either `size` or `scale`.

    Along each axis, output o samples the input at (o + ½)·in/out - ½, clamped to the image.

    Args:
        size: the new size, as one number or (height, width).
        scale: whole factors on the size, as one number or (vertical, horizontal).
    """

    _: KW_ONLY
    size: Pair | None = nonzero(None)
    scale: Pair | None = nonzero(None)
