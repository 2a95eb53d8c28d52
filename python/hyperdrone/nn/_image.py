"""The layers on images, which are [..., height, width, channels]."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

from ._layer import Layer, description, nonzero
from ._settings import Pair


@description("conv2d")
class Conv2d(Layer):
    """Cross-correlation with zero padding, then bias, normalisation and activation.

    [..., H, W, in] -> [..., H', W', channels], with n' = ⌊(n + 2·padding - span)/stride⌋ + 1.
    The kernel's cells lie `dilation` apart, so span = dilation·(kernel - 1) + 1.
    `kernel`, `stride`, `padding` and `dilation` are each a size or (vertical, horizontal).

    `groups` cuts the input and output channels into equal runs, and an output reads only the inputs of
    its own group, as in PyTorch. With `groups` equal to `in`, the convolution is depthwise.

    Parameters: `weights` [channels, kh, kw, in/groups] and `biases` [channels], which start as in `Dense`.
    A normalisation is γ(u - μ)/√(v + 1e-5) + β, and adds `gamma` and `beta` [channels]:

        "batch"   μ and v for each channel. `forward` takes them from the batch, and moves the constants
                  `running_mean` and `running_var` (unbiased) a tenth of the way there. `evaluate`, and
                  `forward` in evaluation mode, use the running ones.
        "layer"   μ and v for each image, over all its positions and channels.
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
    """y = relu(conv2(conv1(x)) + skip(x)): [..., H, W, in] -> [..., ⌈H/stride⌉, ⌈W/stride⌉, channels].

    `conv1` is 3×3 with the stride, batch norm and ReLU, and `conv2` is 3×3 with batch norm. skip is x
    itself, unless the stride is not 1 or the channels change; then it is `downsample`, 1×1 with the
    stride and batch norm.
    """

    channels: int
    stride: Pair = nonzero(1)


@description("resnet18")
class ResNet18(Layer):
    """The 18-layer residual network: [..., H, W, in] -> [..., classes].

    `stem`, a 7×7 convolution of stride 2 with batch norm and ReLU; 3×3 max pooling of stride 2;
    `blocks.0` to `blocks.7`, of 64 to 512 channels; the mean over the image; and `head`, a `Dense`.
    """

    classes: int


@description("dynamic_conv2d")
class DynamicConv2d(Layer):
    """A convolution without parameters or bias, whose second input is each sample's own kernels K.

    With x' the padded image [H, W, C] and s the stride, the rank of K says which kind it is:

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
    """The largest cell of each window; sizes are as for `Conv2d`.

    The stride defaults to the kernel. Padding, at most half the kernel, never wins. Of equal cells,
    the first gets the gradient.
    """

    kernel: Pair
    stride: Pair | None = nonzero(None)
    padding: Pair = 0


@description("avg_pool2d")
class AvgPool2d(Layer):
    """The mean of each window, or without a kernel of the whole image: [..., H, W, C] -> [..., C].

    The stride defaults to the kernel. Padding, at most half the kernel, counts as zeros.
    """

    kernel: Pair | None = nonzero(None)
    stride: Pair | None = nonzero(None)
    padding: Pair = 0


@description("pad2d")
class Pad2d(Layer):
    """Surrounds images with `value`. `padding` is (top, bottom, left, right)."""

    padding: Sequence[int]
    value: float = 0.0


@description("upsample2d")
class Upsample2d(Layer):
    """Bilinear resizing to `size`, or by the whole factors `scale`; give one of them.

    Along each axis, output o reads the input at (o + ½)·in/out - ½, clamped to the image.
    """

    _: KW_ONLY
    size: Pair | None = nonzero(None)
    scale: Pair | None = nonzero(None)
