package layers

import (
	"cmp"

	"hyperdrone/internal/graph"
	"hyperdrone/rltools"
)

// ResNetBlock is relu(conv2(conv1(x)) + skip(x)). "conv1" is 3×3 with the stride, batch norm and ReLU,
// and "conv2" is 3×3 with batch norm. skip is x itself unless the stride or the channels change the
// shape; then it is "downsample", 1×1 with the stride and batch norm.
type ResNetBlock struct {
	Channels int `json:"channels"`
	// Stride is 1 if left out.
	Stride Pair `json:"stride"`
}

// ResNet18 is the 18-layer residual network: "stem", a 7×7 convolution of stride 2 with batch norm and
// ReLU; 3×3 max pooling of stride 2; eight ResNetBlocks, "blocks.0" to "blocks.7", of 64 to 512
// channels; the mean over the image; and "head", a Dense of Classes.
type ResNet18 struct {
	Classes int `json:"classes"`
}

// Kind implements rltools.Layer.
func (ResNetBlock) Kind() string { return "resnet_block" }

// Kind implements rltools.Layer.
func (ResNet18) Kind() string { return "resnet18" }

func normalizedConv(channels, kernel int, stride Pair, f rltools.Activation) Conv2d {
	return Conv2d{
		Channels: channels, Kernel: Square(kernel), Stride: stride, Padding: Square(kernel / 2),
		Activation: f, Normalization: NormalizationBatch,
	}
}

func (b ResNetBlock) lower(s *graph.Scope, in []graph.Value) graph.Value {
	s.MakesParts()
	x, stride := s.One(in), cmp.Or(b.Stride, Square(1))
	y := s.Lower("conv1", normalizedConv(b.Channels, 3, stride, rltools.ReLU), x)
	y = s.Lower("conv2", normalizedConv(b.Channels, 3, Square(1), rltools.Identity), y)
	if stride != Square(1) || x.Features() != b.Channels {
		x = s.Lower("downsample", normalizedConv(b.Channels, 1, stride, rltools.Identity), x)
	}
	return s.Lower("", Add{rltools.ReLU}, y, x)
}

func (r ResNet18) lower(s *graph.Scope, in []graph.Value) graph.Value {
	s.MakesParts()
	s.Within("classes", r.Classes, 1)
	half := Square(2)
	x := s.Lower("stem", normalizedConv(64, 7, half, rltools.ReLU), s.One(in))
	x = s.Lower("", MaxPool2d{Kernel: Square(3), Stride: half, Padding: Square(1)}, x)
	x = s.Lower("blocks", Sequential{
		ResNetBlock{Channels: 64}, ResNetBlock{Channels: 64},
		ResNetBlock{128, half}, ResNetBlock{Channels: 128},
		ResNetBlock{256, half}, ResNetBlock{Channels: 256},
		ResNetBlock{512, half}, ResNetBlock{Channels: 512},
	}, x)
	return s.Lower("head", Dense{Units: r.Classes}, s.Lower("", AvgPool2d{}, x))
}
