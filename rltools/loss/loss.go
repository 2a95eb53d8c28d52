// Package loss computes losses and their gradients.
//
// Each function returns the loss and writes its gradient with respect to the prediction. All tensors
// in a call must have the same dtype. A row is one vector along the last axis. An empty prediction
// has a loss of 0.
//
// A loss is computed on the prediction's device, and the gradient must be on that device too. The
// other tensors may be there or on the host.
package loss

import (
	"cmp"
	"math"
	"runtime"
	"slices"

	"hyperdrone/internal/backend"
	"hyperdrone/internal/fault"
	"hyperdrone/internal/graph"
	"hyperdrone/internal/memory"
	"hyperdrone/internal/subnormal"
	"hyperdrone/rltools"
)

// Options holds the optional arguments of a loss. It may be nil.
type Options struct {
	// Weights has the prediction's shape without its last axis, and makes the loss the weighted mean
	// Σwᵢlᵢ/Σwᵢ over rows. Rows of weight 0 are not read, so a mask may hide padding that holds NaN.
	Weights rltools.Tensor
}

func (o *Options) weights() rltools.Tensor {
	if o == nil {
		return rltools.Tensor{}
	}
	return o.Weights
}

// MSE is the mean over all elements of (prediction - target)².
func MSE(gradient, prediction, target rltools.Tensor, options *Options) (float64, error) {
	c := call{"mse", gradient, prediction, target, prediction.Shape(), options.weights()}
	return c.run(func(device *workspace, op backend.Loss, _ rltools.Tensor) (float64, error) {
		op.Scale *= 2 / float64(op.Width)
		if op.Weights.Empty() {
			return device.SquaredError(op.Gradient, op.Prediction, op.Target, op.Scale) / float64(prediction.Len()), nil
		}
		return device.Huber(op, math.Inf(1)), nil
	})
}

// Huber is the mean over all elements, with d = prediction - target, of ½d² where |d| ≤ delta and
// delta·(|d| - ½delta) elsewhere.
func Huber(gradient, prediction, target rltools.Tensor, delta float64, options *Options) (float64, error) {
	if !(delta > 0) {
		return 0, fault.New(rltools.ErrArgument, "huber: delta must be positive, got %v", delta)
	}
	c := call{"huber", gradient, prediction, target, prediction.Shape(), options.weights()}
	return c.run(func(device *workspace, op backend.Loss, _ rltools.Tensor) (float64, error) {
		op.Scale /= float64(op.Width)
		return device.Huber(op, delta), nil
	})
}

// CrossEntropy is the mean over rows of -ln softmax(logits)[label]. labels has the shape of logits
// without its last axis, and holds whole numbers.
func CrossEntropy(gradient, logits, labels rltools.Tensor, options *Options) (float64, error) {
	if shape := logits.Shape(); len(shape) == 0 || shape[len(shape)-1] == 0 {
		return 0, fault.New(rltools.ErrShape, "cross_entropy: expected logits [..., classes] with at least one class, got %s", graph.Format(shape))
	}
	c := call{"cross_entropy", gradient, logits, labels, rowShape(logits), options.weights()}
	return c.run(func(device *workspace, op backend.Loss, weights rltools.Tensor) (float64, error) {
		if op.Width > graph.MaxClasses {
			return 0, fault.New(rltools.ErrShape, "cross_entropy: expected at most %d classes, got %d", graph.MaxClasses, op.Width)
		}
		classes := device.onHost(labels)
		for row := range op.Rows {
			label := at(classes, row)
			if valid := label >= 0 && label < float64(op.Width) && label == math.Floor(label); !valid &&
				(op.Weights.Empty() || at(weights, row) != 0) {
				return 0, fault.New(rltools.ErrArgument, "cross_entropy: expected whole labels from 0 to %d, got %v in row %d", op.Width-1, label, row)
			}
		}
		return device.CrossEntropy(op), nil
	})
}

type call struct {
	name                         string
	gradient, prediction, target rltools.Tensor
	targetShape                  []int
	weights                      rltools.Tensor
}

func rowShape(t rltools.Tensor) []int { return t.Shape()[:max(0, len(t.Shape())-1)] }

func at(t rltools.Tensor, i int) float64 {
	if t.DType() == rltools.Float64 {
		return t.Float64()[i]
	}
	return float64(t.Float32()[i])
}

// run checks the tensors and calls compute with a Scale that gives the mean over rows, and with any
// weights on the host.
func (c *call) run(compute func(*workspace, backend.Loss, rltools.Tensor) (float64, error)) (value float64, err error) {
	defer fault.Recover(rltools.ErrInternal, &err)
	if err := c.check(); err != nil {
		return 0, err
	}
	op := backend.Loss{
		Rows: graph.Count(rowShape(c.prediction)), Weights: backend.Borrow(c.weights),
		Gradient: backend.Borrow(c.gradient), Prediction: backend.Borrow(c.prediction), Target: backend.Borrow(c.target),
	}
	if op.Gradient.Overlaps(op.Prediction) || op.Gradient.Overlaps(op.Target) || op.Gradient.Overlaps(op.Weights) {
		return 0, fault.New(rltools.ErrArgument, "%s: the gradient shares memory with another argument", c.name)
	}
	s, err := acquire(kind{backend.PlaceOf(c.prediction), c.prediction.DType()})
	if err != nil {
		return 0, err
	}
	return c.runOn(s, op, compute)
}

// runOn is separate from run because defers are slower in a function with many defers and many returns.
func (c *call) runOn(s *workspace, op backend.Loss, compute func(*workspace, backend.Loss, rltools.Tensor) (float64, error)) (value float64, err error) {
	weights := c.weights
	defer s.release()
	defer subnormal.Flush().Restore()
	defer runtime.KeepAlive(c) // Only its Tensor keeps a cuda.Array's memory.
	total, checked := float64(op.Rows), s.onHost(weights)
	if !weights.IsZero() {
		total, err = c.totalWeight(checked)
	}
	if err == nil && !op.Prediction.Empty() {
		if op.Width = op.Prediction.Len() / op.Rows; total > 0 {
			op.Scale = 1 / total
		}
		if err = s.stage(&op, c.target, weights); err == nil {
			value, err = compute(s, op, checked)
		}
	}
	return value, backend.Finish(s.Device, err)
}

func (c *call) check() error {
	shape := c.prediction.Shape()
	err := cmp.Or(c.fits("prediction", c.prediction, shape), c.fits("target", c.target, c.targetShape), c.fits("gradient", c.gradient, shape))
	if err == nil && !c.weights.IsZero() {
		err = c.fits("weights", c.weights, rowShape(c.prediction))
	}
	if err == nil && backend.PlaceOf(c.gradient) != backend.PlaceOf(c.prediction) {
		err = c.misplaced("gradient", c.gradient)
	}
	if err == nil && c.gradient.Len() >= memory.LargeResult {
		err = memory.CheckResults(c.gradient)
	}
	return err
}

func (c *call) misplaced(name string, t rltools.Tensor) error {
	return fault.New(rltools.ErrArgument, "%s: %s: it is on %s, but the prediction is on %s", c.name, name, backend.PlaceOf(t), backend.PlaceOf(c.prediction))
}

func (c *call) fits(name string, t rltools.Tensor, shape []int) error {
	if dtype := c.prediction.DType(); !slices.Equal(t.Shape(), shape) || t.DType() != dtype {
		return fault.New(rltools.ErrShape, "%s: %s: expected %s %s, got %s %s", c.name, name,
			dtype, graph.Format(shape), t.DType(), graph.Format(t.Shape()))
	}
	if err := graph.CheckLength(t); err != nil {
		return fault.New(rltools.ErrShape, "%s: %s: %w", c.name, name, err)
	}
	if place := backend.PlaceOf(t); place != backend.OnHost && place != backend.PlaceOf(c.prediction) {
		return c.misplaced(name, t)
	}
	return nil
}

func (c *call) totalWeight(weights rltools.Tensor) (total float64, err error) {
	for row := range weights.Len() {
		w := at(weights, row)
		if total += w; !(w >= 0) || math.IsInf(total, 0) {
			return 0, fault.New(rltools.ErrArgument, "%s: weights must be finite and not negative, got %v in row %d", c.name, w, row)
		}
	}
	return total, nil
}
