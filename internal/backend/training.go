package backend

// Training holds losses, norms and optimizer updates.
type Training interface {
	// SquaredError sets gradient to scale·(prediction - target) and returns the sum of the
	// squared differences, accumulated in float64.
	SquaredError(gradient, prediction, target Buffer, scale float64) float64
	// SumSquares returns Σx², accumulated in float64.
	SumSquares(x Buffer) float64
	// Huber and CrossEntropy write op.Gradient and return the loss, accumulated in float64.
	// Huber is ½d² for a difference within ±delta, and delta·(|d| - ½delta) beyond.
	Huber(op Loss, delta float64) float64
	// CrossEntropy takes logits as op.Prediction and one valid class for each row as op.Target.
	CrossEntropy(op Loss) float64
	// SumAbsDifferences returns Σ|a - b|, accumulated in float64.
	SumAbsDifferences(a, b Buffer) float64
	HasNaN(x Buffer) bool
	// Adam and SGD return the gradient's norm, as Update defines it.
	Adam(op Adam) (norm float64)
	SGD(op SGD) (norm float64)
}

// Update is what optimizers share. The norm is that of Gradients within all Runs, accumulated in
// float64. Unless it is at most MaxNorm, nothing changes. The optimizer's g is Gradients, scaled down
// to a norm of ClipNorm and then clamped to ±Clamp.
type Update struct {
	Parameters, Gradients Buffer
	Runs                  []Run   // at least one, ascending and disjoint; the rest stays as it is
	MaxNorm               float64 // finite
	ClipNorm, Clamp       float64 // +Inf for none
}

// Run is a range of the parameters θ that share their learning rate and decay.
type Run struct {
	Offset, Length int
	StepSize       float64 // SGD's lr, or Adam's lr/(1-β₁ᵗ)
	Decay          float64 // SGD only
	Keep           float64 // Adam only: 1 without weight decay
	VarianceScale  float64 // Adam only: 1/(1-β₂ᵗ)
}

// Of returns the run's part of a buffer in the layout of the parameters, which may be empty.
func (r *Run) Of(flat Buffer) Buffer {
	if flat.Empty() {
		return flat
	}
	return flat.Slice(r.Offset, r.Length)
}

// Adam is:
//
//	m ← β₁m + (1-β₁)g   v ← β₂v + (1-β₂)g²
//	θ ← Keep·θ - StepSize·m / (√max(v·VarianceScale, EpsilonSqrt) + Epsilon)
//
// A moment whose magnitude falls below the dtype's smallest normal number may become zero.
type Adam struct {
	Update
	M, V                 Buffer // like Parameters
	Beta1, Beta2         float64
	Epsilon, EpsilonSqrt float64
}

// SGD is:
//
//	g ← g + Decay·θ   v ← Momentum·v + g   θ ← θ - StepSize·(Momentum·v + g if Nesterov, else v)
type SGD struct {
	Update
	V        Buffer // like Parameters; optional if Momentum is 0
	Momentum float64
	Nesterov bool
}

// Loss is Scale times the weighted sum of each row's loss.
type Loss struct {
	Rows, Width                  int
	Gradient, Prediction, Target Buffer // [Rows, Width]
	// Weights is [Rows], optional. A row of weight 0 is not read and gets a zero gradient.
	Weights Buffer
	Scale   float64
}
