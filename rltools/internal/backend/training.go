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
	Adam(op Adam)
	SGD(op SGD)
}

// Adam updates a run of parameters θ. With g = GradientScale·Gradients clamped to ±Clamp:
//
//	m ← β₁m + (1-β₁)g   v ← β₂v + (1-β₂)g²
//	θ ← Keep·θ - StepSize·m / (√max(v·VarianceScale, EpsilonSqrt) + Epsilon)
//
// A moment whose magnitude falls below the dtype's smallest normal number may become zero.
type Adam struct {
	Parameters, Gradients, M, V Buffer
	Beta1, Beta2                float64
	GradientScale               float64
	Clamp                       float64 // +Inf for none
	Keep                        float64 // 1 without weight decay
	StepSize                    float64 // lr/(1-β₁ᵗ)
	VarianceScale               float64 // 1/(1-β₂ᵗ)
	Epsilon, EpsilonSqrt        float64
}

// SGD updates a run of parameters θ. With g = GradientScale·Gradients clamped to ±Clamp:
//
//	g ← g + Decay·θ   v ← Momentum·v + g   θ ← θ - LR·(Momentum·v + g if Nesterov, else v)
type SGD struct {
	Parameters, Gradients Buffer
	V                     Buffer // optional if Momentum is 0
	GradientScale, Clamp  float64
	LR, Momentum, Decay   float64
	Nesterov              bool
}

// Loss is Scale times the weighted sum of each row's loss.
type Loss struct {
	Rows, Width                  int
	Gradient, Prediction, Target Buffer // [Rows, Width]
	// Weights is [Rows], optional. A row of weight 0 is not read and gets a zero gradient.
	Weights Buffer
	Scale   float64
}
