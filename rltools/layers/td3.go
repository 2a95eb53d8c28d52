package layers

import (
	"cmp"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
)

// TD3Sampling is x + Std·ε clamped to ±1, with standard normal ε, or with none in evaluation mode.
// The gradient is zero where the clamp acts.
type TD3Sampling struct {
	// Std is 0.1 if left out.
	Std float64 `json:"std"`
}

// Kind implements rltools.Layer.
func (TD3Sampling) Kind() string { return "td3_sampling" }

func init() { graph.Register(TD3Sampling.lower) }

func (l TD3Sampling) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	s.NotNegative("std", l.Std)
	s.Reaches("std", l.Std)
	return s.Node(&td3Op{x.Width(), cmp.Or(l.Std, 0.1)}, x.Shape, x)
}

type td3Op struct {
	width int
	std   float64
}

func (o *td3Op) LogProbWidth() int { return 0 }

func (o *td3Op) Needs(e graph.Extent, _ bool) graph.Needs {
	return graph.Needs{Cache: graph.Sizes{e.Rows() * o.width}, Scratch: graph.Sizes{1, 1}}
}

// unclamped returns the buffer that holds x + std·ε.
func (o *td3Op) unclamped(c *graph.Call) backend.Buffer {
	if c.Noise.Empty() {
		return c.In[0]
	}
	return c.Cache[0]
}

func (o *td3Op) Forward(c *graph.Call) {
	if !c.Noise.Empty() {
		c.Device.Copy(c.Cache[0], c.Noise)
		c.Device.Blend(c.Cache[0], 1, c.In[0], o.std)
	}
	low, high := c.Scratch[0], c.Scratch[1]
	c.Device.Fill(low, -1)
	c.Device.Fill(high, 1)
	c.Device.Clip(c.Out, o.unclamped(c), low, high)
}

func (o *td3Op) Backward(c *graph.Call) {
	c.Device.ClipBackward(c.DIn[0], c.DOut, o.unclamped(c), c.Out)
}
