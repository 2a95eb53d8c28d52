package layers

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/stat"

	"hyperdrone/rltools"
	"hyperdrone/rltools/internal/backend"
	"hyperdrone/rltools/internal/graph"
)

// Standardize is y = (x - mean)·precision on the last axis. "mean" starts at 0 and "precision",
// which is 1/std, at 1; a precision of 0 means "only subtract". No optimizer changes them:
// set them, or call the model's UpdateStatistics.
type Standardize struct {
	// Clip, unless 0, keeps y within ±Clip.
	Clip float64 `json:"clip"`
}

// Kind implements rltools.Layer.
func (Standardize) Kind() string { return "standardize" }

func init() { graph.Register(Standardize.lower) }

func (l Standardize) lower(s *graph.Scope, in []graph.Value) graph.Value {
	x := s.One(in)
	if l.Clip < 0 {
		s.Fail(rltools.ErrArgument, "clip must be positive, got %v", l.Clip)
	}
	s.Vector("mean", rltools.CategoryConstant, constant(0), x.Features())
	s.Vector("precision", rltools.CategoryConstant, constant(1), x.Features())
	return s.Node(&standardizeOp{clip: l.Clip}, x.Shape, x)
}

type standardizeOp struct {
	noMemory
	clip float64
}

func (s *standardizeOp) statistics(c *graph.Call) backend.Standardize {
	return backend.Standardize{Mean: c.Parameters[0], Precision: c.Parameters[1], Clip: s.clip}
}

func (s *standardizeOp) Forward(c *graph.Call) {
	c.Device.Standardize(s.statistics(c), c.Out, c.In[0])
}

func (s *standardizeOp) Backward(c *graph.Call) {
	c.Device.StandardizeBackward(s.statistics(c), c.DIn[0], c.DOut, c.In[0])
}

// minStd is the spread below which a feature counts as constant and is only shifted. Scaling it
// would turn the first real change of that feature into a huge input.
const minStd = 1e-12

func (s *standardizeOp) Observe(c *graph.Call, seenRows int64) ([][]float64, error) {
	x, mean, precision := download(c, c.In[0]), download(c, c.Parameters[0]), download(c, c.Parameters[1])
	column := make([]float64, len(x)/len(mean))
	share := float64(c.Rows()) / float64(seenRows+int64(c.Rows()))
	for j := range mean {
		for i := range column {
			column[i] = x[i*len(mean)+j]
		}
		batchMean, batchVariance := stat.PopMeanVariance(column, nil)
		if math.IsNaN(batchVariance) || math.IsInf(batchVariance, 0) {
			return nil, fmt.Errorf("feature %d of the batch is not finite", j)
		}
		variance, shift := 0.0, batchMean-mean[j]
		if precision[j] != 0 {
			variance = 1 / (precision[j] * precision[j])
		}
		variance = (1-share)*variance + share*batchVariance + share*(1-share)*shift*shift
		mean[j], precision[j] = mean[j]+share*shift, 0
		if std := math.Sqrt(variance); std > minStd*max(1, math.Abs(mean[j])) {
			precision[j] = 1 / std
		}
	}
	return [][]float64{mean, precision}, nil
}

func download(c *graph.Call, b backend.Buffer) []float64 {
	values := make([]float64, b.Len())
	c.Device.Download(rltools.NewTensor(values, len(values)), b)
	return values
}
