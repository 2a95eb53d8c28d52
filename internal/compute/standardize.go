package compute

import (
	"fmt"
	"math"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/graph"
)

type standardizeOp struct {
	noMemory
	graph.Standardize
}

func (s *standardizeOp) statistics(c *Call) backend.Standardize {
	return backend.Standardize{Mean: c.Parameters[0], Precision: c.Parameters[1], Clip: s.Clip}
}

func (s *standardizeOp) Forward(c *Call) {
	c.Device.Standardize(s.statistics(c), c.Out, c.In[0])
}

func (s *standardizeOp) Backward(c *Call) {
	c.Device.StandardizeBackward(s.statistics(c), c.DIn[0], c.DOut, c.In[0])
}

// A summary is the means followed by the variances.

func (s *standardizeOp) Observe(c *Call, summary []float64, seenRows int64) ([]float64, error) {
	merged := slices.Clone(summary)
	mean, variance := merged[:len(merged)/2], merged[len(merged)/2:]
	batchMean, batchVariance := make([]float64, len(mean)), make([]float64, len(mean))
	c.Device.Moments(batchMean, batchVariance, c.In[0])
	share := float64(c.Rows()) / float64(seenRows+int64(c.Rows()))
	for j := range mean {
		if seenRows == 0 {
			mean[j], variance[j] = 0, 0
		}
		shift := batchMean[j] - mean[j]
		mean[j] += share * shift
		variance[j] = (1-share)*variance[j] + share*batchVariance[j] + share*(1-share)*shift*shift
		if math.IsNaN(variance[j]) || math.IsInf(variance[j], 0) {
			return nil, fmt.Errorf("the statistics of feature %d would not be finite", j)
		}
	}
	return merged, nil
}

// Derive does not scale a feature whose spread is within float32's rounding of its mean, or of 1, since a
// zero is often a difference of such numbers. Scaling it would turn its first real change into a huge input.
func (s *standardizeOp) Derive(summary []float64) [][]float64 {
	mean := summary[:len(summary)/2]
	precision := slices.Repeat([]float64{1}, len(mean))
	for j, m := range mean {
		if std := math.Sqrt(summary[len(mean)+j]); std > 1e-6*max(1, math.Abs(m)) {
			precision[j] = 1 / std
		}
	}
	return [][]float64{mean, precision}
}

func (s *standardizeOp) Summarize(parameters [][]float64) []float64 {
	summary := append(make([]float64, 0, 2*len(parameters[0])), parameters[0]...)
	for _, precision := range parameters[1] {
		variance := 0.0
		if precision != 0 {
			variance = 1 / (precision * precision)
		}
		summary = append(summary, variance)
	}
	return summary
}
