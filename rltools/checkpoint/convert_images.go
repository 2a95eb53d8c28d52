package checkpoint

import (
	"cmp"
	"maps"
	"slices"

	"hyperdrone/internal/graph"
	"hyperdrone/internal/memory"
	"hyperdrone/rltools"
	"hyperdrone/rltools/checkpoint/internal/raw"
	"hyperdrone/rltools/checkpoint/internal/tree"
	"hyperdrone/rltools/layers"
)

var normalizations = map[string]layers.Normalization{
	"NONE": "", "BATCH_NORM": layers.NormalizationBatch, "LAYER_NORM": layers.NormalizationLayer,
}

func pairOf(sizes []int) layers.Pair { return layers.Pair{Height: sizes[0], Width: sizes[1]} }

func (c *conversion) window(n *tree.Node) (kernel, stride, padding layers.Pair) {
	v := c.counts(n, tree.Window...)
	if kernel, stride, padding = pairOf(v), pairOf(v[2:]), pairOf(v[4:]); stride == (layers.Pair{}) && v[0] != 0 {
		c.fail(n, "its stride is zero or missing")
	}
	return kernel, stride, padding
}

func (c *conversion) conv2d(s source) rltools.Layer { return c.conv(s, "") }

// conv uses the implied activation if the file records none, as early files do not.
func (c *conversion) conv(s source, implied string) layers.Conv2d {
	channels := c.counts(s.Node, "output_channels", "input_channels")
	l := layers.Conv2d{Channels: channels[0], Activation: c.activation(s.Node, implied)}
	l.Kernel, l.Stride, l.Padding = c.window(s.Node)
	c.convWeights(s, channels[0], channels[1], l.Kernel)
	c.parameter(s, "biases", 1)

	name := "NONE"
	if s.Find("running_mean") != nil {
		name = "BATCH_NORM"
	} else if s.Find("gamma") != nil {
		name = "LAYER_NORM"
	}
	name = cmp.Or(s.Attributes["normalization"], name)
	var ok bool
	if l.Normalization, ok = normalizations[name]; !ok {
		c.fail(s.Node, "normalization %.40q is not supported", name)
	}
	if l.Normalization != "" {
		c.parameter(s, "gamma", 1)
		c.parameter(s, "beta", 1)
	}
	if l.Normalization == layers.NormalizationBatch {
		c.parameter(s, "running_mean", 1)
		c.parameter(s, "running_var", 1)
	}
	return l
}

// convWeights reads a convolution's weights. All layers of a file have the same one of two layouts,
// so a shape that fits only one rules out the other.
func (c *conversion) convWeights(s source, out, in int, kernel layers.Pair) {
	shape := c.parameter(s, "weights", 4)
	newer, older := []int{out, kernel.Height, kernel.Width, in}, []int{out, in, kernel.Height, kernel.Width}
	if shape[0] == 0 || slices.Equal(newer, []int{out, 1, 1, 1}) {
		return
	}
	isOlder, want := c.guess(convLayout) == 1, newer
	if isOlder {
		want = older
	}
	if !slices.Equal(shape, want) {
		c.fail(s.Node, "weights: expected shape %s or, in all layers of an older file, %s; got %s",
			graph.Format(newer), graph.Format(older), graph.Format(shape))
	} else if name := graph.Join(s.prefix, "weights"); isOlder {
		from, area := raw.Convert(c.tensors[name], rltools.Float64).Float64(), kernel.Height*kernel.Width
		to := memory.Aligned[float64](len(from))
		for i, value := range from {
			to[(i/(in*area)*area+i%area)*in+i/area%in] = value
		}
		c.tensors[name] = rltools.NewTensor(to, newer...)
	}
}

func (c *conversion) resnetBlock(s source) rltools.Layer {
	var block layers.ResNetBlock
	for _, name := range []string{"conv1", "conv2", "downsample"} {
		n := s.Find(name)
		if n == nil {
			if name != "downsample" {
				c.fail(s.Node, "its %s is missing", name)
			}
			continue
		}
		activation, kernel := "IDENTITY", 3
		if name == "conv1" {
			activation = "RELU"
		}
		got := c.conv(s.inner(n, name, nil), activation)
		if name == "conv1" {
			block = layers.ResNetBlock{Channels: got.Channels, Stride: got.Stride}
		}
		stride := block.Stride
		switch name {
		case "conv2":
			stride = layers.Square(1)
		case "downsample":
			kernel = 1
		}
		if got != (layers.Conv2d{
			Channels: block.Channels, Kernel: layers.Square(kernel), Stride: stride, Padding: layers.Square(kernel / 2),
			Activation: activations[activation], Normalization: layers.NormalizationBatch,
		}) {
			c.fail(n, "its settings are not those of a resnet_block's %s", name)
		}
	}
	return block
}

func (c *conversion) maxPool2d(s source) rltools.Layer {
	kernel, stride, padding := c.window(s.Node)
	return layers.MaxPool2d{Kernel: kernel, Stride: stride, Padding: padding}
}

// flatten accepts only an image: RLtools' layer joins exactly three axes, while ours joins all.
func (c *conversion) flatten(s source) rltools.Layer {
	if s.in != nil && len(s.in[0]) != 3 {
		c.fail(s.Node, "expected an image to flatten, got shape %s", graph.Format(s.in[0]))
	}
	return layers.Flatten{}
}

// unflatten reads an unflatten layer. Older files give it no attributes, so the channels come from
// the next convolution, and the height and width are guessed.
func (c *conversion) unflatten(s source) rltools.Layer {
	if _, ok := s.Attributes["height"]; ok {
		return layers.Unflatten{Shape: c.counts(s.Node, "height", "width", "channels")}
	}
	var shapes [][]int
	if conv := cmp.Or(s.next.Find("conv1"), s.next); conv != nil && s.in != nil {
		features := last(s.in[0], 1)[0]
		if channels, _ := conv.Count("input_channels"); channels > 0 && features%channels == 0 && features <= graph.MaxElements {
			for side, area := 1, features/channels; side*side <= area; side++ {
				if area%side == 0 {
					shapes = append(shapes, []int{side, area / side, channels}, []int{area / side, side, channels})
				}
			}
		}
	}
	if shapes = slices.CompactFunc(shapes, slices.Equal); shapes == nil {
		c.fail(s.Node, "the file does not record this unflatten's height, width and channels")
		return nil
	}
	return layers.Unflatten{Shape: shapes[c.guess(question{subject: "the height and width of the unflatten " + s.Path, options: len(shapes)})]}
}

// maxGuessedStride bounds the search for a dynamic convolution's geometry.
const maxGuessedStride = 4

func (c *conversion) dynamicConv2d(s source) rltools.Layer {
	var l layers.DynamicConv2d
	if _, ok := s.Attributes["kernel_height"]; ok {
		l.Kernel, l.Stride, l.Padding = c.window(s.Node)
		l.Activation = c.activation(s.Node, "")
		return l
	}
	if len(s.in) != 2 || len(s.in[1]) < 3 || c.example == nil {
		c.fail(s.Node, "the file does not record this dynamic_conv2d's geometry, and no example gives it an image and kernels")
		return nil
	}
	guess := func(what string, options int) int {
		return c.guess(question{subject: "the " + what + " of the dynamic_conv2d " + s.Path, options: options})
	}
	kernel, stride, padding := last(s.in[1], 2), make([]int, 2), make([]int, 2)
	for axis, name := range []string{"vertical", "horizontal"} {
		stride[axis], padding[axis] = 1+guess(name+" stride", maxGuessedStride), guess(name+" padding", kernel[axis]/2+1)
	}
	l.Kernel, l.Stride, l.Padding = pairOf(kernel), pairOf(stride), pairOf(padding)
	l.Activation = activations[slices.Sorted(maps.Keys(activations))[guess("activation", len(activations))]]
	return l
}
